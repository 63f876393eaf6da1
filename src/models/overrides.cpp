// --override-kv.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "models/model.h"

namespace khipu {
namespace {

template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  return status == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::optional<MetadataValue> parse_value(std::string_view type, std::string_view text) {
  if (type == "str") return MetadataValue(text);
  if (type == "bool" && (text == "true" || text == "false")) return MetadataValue(text == "true");
  if (const auto number = parse_number<int64_t>(text); type == "int" && number) {
    return std::in_range<uint32_t>(*number) ? MetadataValue(static_cast<uint32_t>(*number)) : MetadataValue(*number);
  }
  if (const auto number = parse_number<float>(text); type == "float" && number && std::isfinite(*number)) {
    return MetadataValue(*number);
  }
  return std::nullopt;
}

// The length of the first override in `text`. A comma ends it only if KEY=TYPE: follows, so a string may hold commas.
size_t first_override_length(std::string_view text) {
  for (size_t comma = text.find(','); comma != std::string_view::npos; comma = text.find(',', comma + 1)) {
    const std::string_view tail = text.substr(std::min(text.find_first_of("=,", comma + 1), text.size()));
    for (const char* type : {"=int:", "=float:", "=bool:", "=str:"}) {
      if (tail.starts_with(type)) return comma;
    }
  }
  return text.size();
}

void apply_override(std::string_view text, Metadata& metadata) {
  const size_t equals = text.find('=');
  const size_t colon = text.find(':', equals);
  std::optional<MetadataValue> value;
  if (equals != 0 && colon != std::string_view::npos) {
    value = parse_value(text.substr(equals + 1, colon - equals - 1), text.substr(colon + 1));
  }
  if (!value) {
    fail("--override-kv {}: expected KEY=int:123, KEY=float:1.5, KEY=bool:true, KEY=bool:false or KEY=str:text", text);
  }
  metadata.set(text.substr(0, equals), *std::move(value));
}

}  // namespace

void apply_overrides(const std::vector<std::string>& overrides, Metadata& metadata) {
  for (std::string_view rest : overrides) {
    do {
      const size_t length = first_override_length(rest);
      apply_override(rest.substr(0, length), metadata);
      rest.remove_prefix(std::min(length + 1, rest.size()));
    } while (!rest.empty());
  }
}

}  // namespace khipu
