// The keys and values of a GGUF file, read from one or built in memory.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace khipu {

// The values are the ids in the file.
enum class ValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

std::string_view value_type_name(ValueType type);  // "u32"
size_t value_type_bytes(ValueType type);           // 0 for strings and arrays

template <class T>
concept MetadataNumber = std::integral<T> || std::floating_point<T>;

template <MetadataNumber T>
constexpr ValueType value_type_of() {
  using enum ValueType;
  if (std::same_as<T, bool>) return kBool;
  if (std::floating_point<T>) return sizeof(T) == 4 ? kF32 : kF64;
  if (std::signed_integral<T>) return sizeof(T) == 1 ? kI8 : sizeof(T) == 2 ? kI16 : sizeof(T) == 4 ? kI32 : kI64;
  return sizeof(T) == 1 ? kU8 : sizeof(T) == 2 ? kU16 : sizeof(T) == 4 ? kU32 : kU64;
}

// One item or an array of them, held as a file encodes them. Copies share the bytes, so a vocabulary stays in its
// mapped file. The C++ type picks the stored type, and llama.cpp is strict about it: counts and token ids are uint32_t,
// token types int32_t, reals float.
class MetadataValue {
 public:
  template <MetadataNumber T>
  MetadataValue(T number) : MetadataValue(value_type_of<T>(), false, std::as_bytes(std::span(&number, 1))) {}
  template <MetadataNumber T>
  MetadataValue(const std::vector<T>& numbers)
      : MetadataValue(value_type_of<T>(), true, std::as_bytes(std::span(numbers))) {}
  MetadataValue(const std::vector<bool>& flags);
  MetadataValue(std::string_view text);
  MetadataValue(const std::string& text) : MetadataValue(std::string_view(text)) {}
  MetadataValue(const char* text) : MetadataValue(std::string_view(text)) {}
  MetadataValue(const std::vector<std::string_view>& texts);
  MetadataValue(const std::vector<std::string>& texts);

  // `items` must be a sound encoding of `size` items, and live as long as `owner`.
  struct Encoding {
    ValueType type = ValueType::kU8;
    bool is_array = false;
    size_t size = 0;
    std::span<const std::byte> items;
    std::shared_ptr<const void> owner;
  };
  explicit MetadataValue(Encoding encoding) : encoding_(std::move(encoding)) {}

  ValueType type() const { return encoding_.type; }  // of the items, for an array
  bool is_array() const { return encoding_.is_array; }
  size_t size() const { return encoding_.size; }  // 1 if it is not an array
  std::span<const std::byte> encoded_items() const { return encoding_.items; }

  std::string type_text() const;  // "u32", "array of 5 string"
  // For people: strings quoted and made printable, and cut short with "..." after about `max_length` bytes.
  std::string text(size_t max_length = 60) const;

 private:
  MetadataValue(ValueType type, bool is_array, std::span<const std::byte> numbers);

  Encoding encoding_;
};

// Keys in the order in which they were first set. Copying is cheap.
//
// T is bool, int32_t, uint32_t, int64_t, uint64_t, uint8_t, float, double, std::string or std::string_view. Integers of
// any width are accepted if they fit T, and also as floats. Otherwise the Error names the source, the key, and what was
// expected and found. A string_view lasts as long as its value does, here or in a copy.
class Metadata {
 public:
  struct Entry {
    std::string key;
    MetadataValue value;
  };

  // `source` starts every error: a file's path, say.
  explicit Metadata(std::string source) : source_(std::move(source)) {}
  Metadata() : Metadata("metadata") {}

  const std::string& source() const { return source_; }
  const std::vector<Entry>& entries() const { return entries_; }
  const MetadataValue* value(std::string_view key) const;  // null if there is none
  bool has(std::string_view key) const { return value(key) != nullptr; }

  void set(std::string_view key, MetadataValue value);
  void erase(std::string_view key);

  // A missing key is an Error for get, and a value of the wrong type is one for all.
  template <class T>
  T get(std::string_view key) const;
  template <class T>
  std::optional<T> find(std::string_view key) const {
    return has(key) ? std::optional<T>(get<T>(key)) : std::nullopt;
  }
  template <class T>
  T get_or(std::string_view key, T fallback) const {
    return has(key) ? get<T>(key) : fallback;  // NOLINT(performance-unnecessary-value-param)
  }

  // For a vocabulary, ask for std::string_view: it copies no text.
  template <class T>
  std::vector<T> get_array(std::string_view key) const;
  template <class T>
  std::vector<T> get_array_or_empty(std::string_view key) const {
    return has(key) ? get_array<T>(key) : std::vector<T>();
  }

 private:
  std::string source_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace khipu
