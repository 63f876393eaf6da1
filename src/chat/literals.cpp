#include "chat/literals.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/json.h"

namespace khipu {
namespace {

using jinja::Value;

constexpr int kMaxDepth = 64;

std::optional<Value> as_json(std::string_view text) try {
  return from_json(text, jinja::Origin::kCaller, "");
} catch (const Error&) {
  return std::nullopt;
}

// It is respelled as JSON, which has no raw control characters and fewer escapes.
std::optional<Value> take_string(std::string_view& text) {
  std::string json = "\"";
  for (size_t index = 1; index < text.size(); ++index) {
    const auto letter = static_cast<unsigned char>(text[index]);
    if (text[index] == text[0]) {
      text.remove_prefix(index + 1);
      return as_json(json + '"');
    }
    if (letter != '\\' || index + 1 == text.size()) {
      json += letter < ' ' || letter == '"' ? fmt::format("\\u{:04x}", letter) : std::string(1, text[index]);
    } else if (std::string_view("\"\\/bfnrtu").find(text[index + 1]) != std::string_view::npos) {
      json += text.substr(index++, 2);
    } else if (text[index + 1] == '\'' || text[index + 1] == 'x') {
      json += text[++index] == 'x' ? "\\u00" : "'";
    } else {
      json += "\\\\";
    }
  }
  return std::nullopt;
}

std::optional<Value> take_list(std::string_view& text, std::string_view close, std::string_view quote, int depth) {
  jinja::List items;
  while (!take_marker(text, close)) {
    std::optional<Value> item = take_literal(text, quote, depth + 1);
    if (!item || !(take_marker(text, ",") || text.starts_with(close))) return std::nullopt;
    items.push_back(std::move(*item));
  }
  return Value(std::move(items));
}

std::optional<Value> take_object(std::string_view& text, std::string_view quote, int depth) {
  jinja::Dict entries;
  while (!take_marker(text, "}")) {
    const std::string_view bare = quote.empty() ? "" : take_name(text);
    std::optional<Value> key = bare.empty() ? take_literal(text, quote, depth + 1) : Value::string(bare);
    if (!key || !key->is(jinja::Kind::kString) || !take_marker(text, ":")) return std::nullopt;
    std::optional<Value> item = take_literal(text, quote, depth + 1);
    if (!item || !(take_marker(text, ",") || text.starts_with('}'))) return std::nullopt;
    entries.emplace_back(std::move(*key), std::move(*item));
  }
  return Value(std::move(entries));
}

}  // namespace

void skip_blanks(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size())); }

bool take_marker(std::string_view& text, std::string_view marker) {
  skip_blanks(text);
  if (!text.starts_with(marker)) return false;
  text.remove_prefix(marker.size());
  return true;
}

std::string_view take_name(std::string_view& text) {
  skip_blanks(text);
  const auto is_part = [](unsigned char letter) {
    return letter >= 0x80 || std::isalnum(letter) != 0 ||
           std::string_view("_-.+$@/").find(letter) != std::string_view::npos;
  };
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, is_part));
  text.remove_prefix(name.size());
  return name;
}

std::optional<Value> take_literal(std::string_view& text, std::string_view quote, int depth) {
  if (depth > kMaxDepth) return std::nullopt;
  if (take_marker(text, "{")) return take_object(text, quote, depth);
  if (take_marker(text, "[")) return take_list(text, "]", quote, depth);
  if (take_marker(text, "(")) return take_list(text, ")", quote, depth);
  if (text.starts_with('"') || text.starts_with('\'')) return take_string(text);
  if (!quote.empty() && take_marker(text, quote)) {
    const size_t end = text.find(quote);
    if (end == std::string_view::npos) return std::nullopt;
    const Value string = Value::string(text.substr(0, end));
    text.remove_prefix(end + quote.size());
    return string;
  }
  const std::string_view word = take_name(text);
  return as_json(word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word);
}

}  // namespace khipu
