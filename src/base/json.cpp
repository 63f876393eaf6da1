#include "base/json.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/files.h"

namespace khipu {
namespace {

// Receives the parser's events. The library's own builder searches an ordered object for every key that it adds.
class Builder {
 public:
  Builder(std::string_view source, const JsonLimits& limits) : source_(source), limits_(limits) {}

  bool null() { return add(nullptr); }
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

Json read_json(const std::filesystem::path& path, const JsonLimits& limits) {
  const std::string text = read_file(path, limits.bytes);
  try {
    return parse_json(text, path.string(), limits);
  } catch (const Error& error) {
    fail("{}. Correct the file, or download it again", error.what());
  }
}

}  // namespace khipu
