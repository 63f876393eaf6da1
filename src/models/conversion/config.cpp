#include "models/conversion/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

namespace khipu {
namespace {

// No setting has a longer path, and each key below would repeat it.
constexpr size_t kMaxKeyBytes = 128;

template <class T>
MetadataValue array_of(const Json& items) {
  std::vector<T> values;
  for (const Json& item : items) values.push_back(item.get<T>());
  return values;
}

// Python does not tell 8192.0 from 8192.
bool is_whole(const Json& value) {
  return value.is_number() && std::abs(value.get<double>()) < 0x1p53 &&
         std::trunc(value.get<double>()) == value.get<double>();
}

MetadataValue to_value(const Json& value) {
  if (value.empty()) return std::vector<int64_t>();
  if (value.is_object()) return true;
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_string()) return value.get<std::string>();
  if (is_whole(value)) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  const auto all = [&](auto test) { return std::all_of(value.begin(), value.end(), test); };
  if (all(is_whole)) return array_of<int64_t>(value);
  if (all([](const Json& item) { return item.is_number(); })) return array_of<double>(value);
  if (all([](const Json& item) { return item.is_string(); })) return array_of<std::string>(value);
  return "a list of mixed items";
}

// transformers 5 writes infinity as {"__float__": "Infinity"}.
void untag_floats(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) untag_floats(item);
  if (value.size() != 1 || !value.contains("__float__")) return;
  for (const auto& [word, number] : {std::pair{"Infinity", INFINITY}, {"-Infinity", -INFINITY}, {"NaN", NAN}}) {
    if (value.is_object() && value.front() == word) value = number;
  }
}

void flatten(const Json& object, const std::string& prefix, Metadata& config) {
  for (auto item = object.begin(); item != object.end(); ++item) {
    if (prefix.size() + item.key().size() > kMaxKeyBytes) continue;
    config.set(prefix + item.key(), to_value(*item));
    if (item->is_object()) flatten(*item, prefix + item.key() + ".", config);
  }
}

}  // namespace

Metadata read_config(const std::filesystem::path& path) {
  Json json = read_json(path, {.bytes = 16 * kMiB, .values = 500'000});
  untag_floats(json);
  if (!json.is_object()) fail("{} should hold a JSON object. Download it again", path.string());
  Metadata config(path.string());
  flatten(json, "", config);
  return config;
}

}  // namespace khipu
