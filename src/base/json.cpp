#include "base/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/files.h"

namespace khipu {
namespace {

// Python's json module writes three words that JSON lacks. The parser is given null in place of each.
struct StandardText {
  std::string text;
  std::vector<float> nulls;  // what each null stands for, in order; 0 for itself
};

StandardText without_python_words(std::string_view text) {
  constexpr std::pair<std::string_view, float> kWords[] = {
      {"null", 0}, {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
  StandardText result;
  size_t copied = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (in_string && text[at] == '\\') ++at;
    if (in_string) continue;
    for (const auto& [word, value] : kWords) {
      if (text[at] != word[0] || !text.substr(at).starts_with(word)) continue;
      result.text.append(text, copied, at - copied).append("null");
      result.nulls.push_back(value);
      copied = at + word.size();
      at = copied - 1;
      break;
    }
  }
  result.text.append(text, copied);
  return result;
}

// Receives the parser's events. The library's own builder searches an ordered object for every key that it adds.
class Builder {
 public:
  Builder(std::string_view source, const JsonLimits& limits, std::span<const float> nulls = {})
      : source_(source), limits_(limits), nulls_(nulls) {}

  bool null() {
    const float meant = next_null_ < nulls_.size() ? nulls_[next_null_++] : 0;
    return meant == 0 ? add(nullptr) : add(meant);
  }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }
  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) { return open(); }

  bool key(const std::string& name) {
    open_.back().keys.push_back(name);
    return true;
  }

  bool end_array() { return add(std::move(close().values)); }

  bool end_object() {
    Container members = close();
    Json::object_t object;
    Json::object_t::Container& entries = object;
    entries.reserve(members.keys.size());  // so that the views in `known` stay put
    std::unordered_map<std::string_view, Json*> known;
    for (size_t index = 0; index < members.keys.size(); ++index) {
      if (const auto earlier = known.find(members.keys[index]); earlier != known.end()) {
        *earlier->second = std::move(members.values[index]);
      } else {
        auto& entry = entries.emplace_back(std::move(members.keys[index]), std::move(members.values[index]));
        known.emplace(entry.first, &entry.second);
      }
    }
    return add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) {
    // Drops the library's "[json.exception...] " tag, and its copy of the last token, which can be the whole file.
    std::string_view words = error.what();
    words.remove_prefix(words.find(' ') + 1);
    fail("{} is not valid JSON: {}", source_, words.substr(0, std::min<size_t>(words.find("; last read"), 200)));
  }

  Json take() { return std::move(root_); }

 private:
  struct Container {
    std::vector<std::string> keys;  // empty for an array
    Json::array_t values;
  };

  bool open() {
    if (open_.size() == limits_.depth) fail("{} nests JSON over the limit of {} levels", source_, limits_.depth);
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  bool add(Json value) {
    if (++values_ > limits_.values) fail("{} is over the limit of {} JSON values", source_, limits_.values);
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      open_.back().values.push_back(std::move(value));
    }
    return true;
  }

  std::string_view source_;
  JsonLimits limits_;
  std::span<const float> nulls_;
  size_t next_null_ = 0;
  size_t values_ = 0;
  std::vector<Container> open_;
  Json root_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source, const JsonLimits& limits) {
  if (text.size() > limits.bytes) fail("{} is over the limit of {} of JSON", source, format_bytes(limits.bytes));
  Builder builder(source, limits);
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.take();
}

std::string quote_json(std::string_view text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string json_escape(char32_t code, char mark) {
  constexpr std::u32string_view kShort = U"\\\b\f\n\r\t";
  if (code == static_cast<char32_t>(mark)) return {'\\', mark};
  if (const size_t at = kShort.find(code); at != std::u32string_view::npos) return {'\\', "\\bfnrt"[at]};
  return code < 0x20 ? fmt::format("\\u{:04x}", static_cast<int>(code)) : "";
}

Json read_json(const std::filesystem::path& path, const JsonLimits& limits) {
  const auto [text, nulls] = without_python_words(read_file(path, limits.bytes));
  const std::string source = path.string();
  try {
    Builder builder(source, limits, nulls);
    Json::sax_parse(text.data(), text.data() + text.size(), &builder);
    return builder.take();
  } catch (const Error& error) {
    fail("{}. Correct the file, or download it again", error.what());
  }
}

}  // namespace khipu
