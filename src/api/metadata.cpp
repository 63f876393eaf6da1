// A model's keys, and their values as text.
#include <cmath>

#include "api/model.h"
#include "formats/printable.h"
#include "jinja/json.h"

using namespace khipu;
using namespace khipu::api;

namespace {

template <class T>
std::string json_of(T item) {
  if constexpr (std::same_as<T, std::string_view>) {
    return jinja::to_json(jinja::Value::string(item)).bytes();
  } else if constexpr (std::floating_point<T>) {
    return std::isfinite(item) ? fmt::format("{}", item) : "null";
  } else {
    return fmt::format("{}", item);
  }
}

template <class T>
std::string json_of(const Metadata& metadata, std::string_view key) {
  if (!metadata.value(key)->is_array()) return json_of(metadata.get<T>(key));
  std::string text = "[";
  for (const T item : metadata.get_array<T>(key)) text.append(text.size() > 1 ? ", " : "").append(json_of(item));
  return text + "]";
}

std::string value_text(const Metadata& metadata, std::string_view key) {
  const MetadataValue* value = metadata.value(key);
  if (value == nullptr) fail_with(KHIPU_NOT_FOUND, "{} has no key {}", metadata.source(), printable(key));
  switch (value->type()) {
    case ValueType::kString:
      return value->is_array() ? json_of<std::string_view>(metadata, key) : metadata.get<std::string>(key);
    case ValueType::kBool:
      return json_of<bool>(metadata, key);
    case ValueType::kF32:
      return json_of<float>(metadata, key);
    case ValueType::kF64:
      return json_of<double>(metadata, key);
    case ValueType::kU64:
      return json_of<uint64_t>(metadata, key);
    default:
      return json_of<int64_t>(metadata, key);
  }
}

}  // namespace

khipu_status khipu_model_key(const khipu_model* model, size_t index, const char** key) {
  return guarded([&] {
    const std::vector<Metadata::Entry>& entries = loaded(model).metadata().entries();
    if (index >= entries.size())
      fail_with(KHIPU_NOT_FOUND, "there are {} keys, so none has index {}", entries.size(), index);
    required(key, "key") = entries[index].key.c_str();
  });
}

khipu_status khipu_model_value(const khipu_model* model, const char* key, char* text, size_t capacity, size_t* length) {
  return guarded([&] {
    const Metadata& metadata = loaded(model).metadata();
    const std::string_view name = required_text(key, "key");
    write_text(blaming(KHIPU_BAD_MODEL, [&] { return value_text(metadata, name); }), text, capacity, length);
  });
}
