#include "formats/metadata.h"

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/printable.h"

namespace khipu {
namespace {

struct ValueTraits {
  std::string_view name;
  size_t bytes;
};
constexpr ValueTraits kValueTypes[] = {{"u8", 1},  {"i8", 1},  {"u16", 2},  {"i16", 2},    {"u32", 4},
                                       {"i32", 4}, {"f32", 4}, {"bool", 1}, {"string", 0}, {"array", 0},
                                       {"u64", 8}, {"i64", 8}, {"f64", 8}};

MetadataValue::Encoding owned(ValueType type, bool is_array, size_t size, std::string items) {
  auto owner = std::make_shared<const std::string>(std::move(items));
  return {type, is_array, size, std::as_bytes(std::span(*owner)), owner};
}

template <class Text>
MetadataValue::Encoding encode_texts(std::span<const Text> texts, bool is_array) {
  std::string items;
  for (const std::string_view text : texts) {
    const uint64_t length = text.size();
    items.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  return owned(ValueType::kString, is_array, texts.size(), std::move(items));
}

// One item at its widest. The type says which member holds it.
struct Item {
  enum class Kind { kUnsigned, kNegative, kReal, kFlag, kText };
  Kind kind = Kind::kUnsigned;
  uint64_t bits = 0;  // two's complement for kNegative
  double real = 0;    // for all numbers
  std::string_view text;
};

class ItemReader {
 public:
  explicit ItemReader(const MetadataValue& value) : type_(value.type()), next_(value.encoded_items().data()) {}

  Item next() {
    using enum ValueType;
    switch (type_) {  // clang-format off
      case kU8: return integer<uint8_t>();
      case kI8: return integer<int8_t>();
      case kU16: return integer<uint16_t>();
      case kI16: return integer<int16_t>();
      case kU32: return integer<uint32_t>();
      case kI32: return integer<int32_t>();
      case kU64: return integer<uint64_t>();
      case kI64: return integer<int64_t>();
      case kF32: return {.kind = Item::Kind::kReal, .real = take<float>()};
      case kF64: return {.kind = Item::Kind::kReal, .real = take<double>()};
      case kBool: return {.kind = Item::Kind::kFlag, .bits = take<uint8_t>()};
      default: break;
    }  // clang-format on
    const auto length = take<uint64_t>();
    return {.kind = Item::Kind::kText,
            .text = {reinterpret_cast<const char*>(std::exchange(next_, next_ + length)), length}};
  }

 private:
  template <class T>
  T take() {
    return load_unaligned<T>(std::exchange(next_, next_ + sizeof(T)));
  }

  template <class T>
  Item integer() {
    const T number = take<T>();
    return {std::cmp_less(number, 0) ? Item::Kind::kNegative : Item::Kind::kUnsigned, static_cast<uint64_t>(number),
            static_cast<double>(number)};
  }

  ValueType type_;
  const std::byte* next_;
};

std::string item_text(const Item& item, ValueType type, size_t max_length) {
  using enum Item::Kind;
  if (item.kind == kText) return '"' + printable(item.text, max_length) + '"';
  if (item.kind == kFlag) return item.bits != 0 ? "true" : "false";
  if (item.kind == kUnsigned) return std::to_string(item.bits);
  if (item.kind == kNegative) return std::to_string(static_cast<int64_t>(item.bits));
  return type == ValueType::kF32 ? fmt::format("{}", static_cast<float>(item.real)) : fmt::format("{}", item.real);
}

template <class T>
std::optional<T> convert(const Item& item) {
  using enum Item::Kind;
  if constexpr (std::same_as<T, bool>) {
    if (item.kind == kFlag) return item.bits != 0;
  } else if constexpr (std::integral<T>) {
    const bool fits = (item.kind == kUnsigned && std::in_range<T>(item.bits)) ||
                      (item.kind == kNegative && std::in_range<T>(static_cast<int64_t>(item.bits)));
    if (fits) return static_cast<T>(item.bits);
  } else if constexpr (std::floating_point<T>) {
    const bool overflows = std::isfinite(item.real) && std::abs(item.real) > std::numeric_limits<T>::max();
    if (item.kind != kFlag && item.kind != kText && !overflows) return static_cast<T>(item.real);
  } else {
    if (item.kind == kText) return T(item.text);
  }
  return std::nullopt;
}

template <class T>
std::string expectation() {
  if constexpr (std::same_as<T, bool>) {
    return "a bool";
  } else if constexpr (std::same_as<T, int64_t>) {
    return "an integer";
  } else if constexpr (std::integral<T>) {
    return fmt::format("an integer from {} to {}", std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  } else {
    return std::floating_point<T> ? "a number" : "a string";
  }
}

constexpr std::string_view kRemedy = "Download or convert the model again";

const MetadataValue& required(const Metadata& metadata, std::string_view key) {
  const MetadataValue* value = metadata.value(key);
  if (value == nullptr) fail("{}: the key {} is missing. {}", metadata.source(), printable(key), kRemedy);
  return *value;
}

[[noreturn]] void mismatch(const Metadata& metadata, std::string_view key, const std::string& expected) {
  const MetadataValue& value = required(metadata, key);
  fail("{}: the key {} should be {}, but is {} ({}). {}", metadata.source(), printable(key), expected, value.text(),
       value.type_text(), kRemedy);
}

}  // namespace

std::string_view value_type_name(ValueType type) { return kValueTypes[static_cast<size_t>(type)].name; }

size_t value_type_bytes(ValueType type) { return kValueTypes[static_cast<size_t>(type)].bytes; }

MetadataValue::MetadataValue(ValueType type, bool is_array, std::span<const std::byte> numbers)
    : encoding_(owned(type, is_array, numbers.size() / value_type_bytes(type),
                      std::string(std::string_view(reinterpret_cast<const char*>(numbers.data()), numbers.size())))) {}

MetadataValue::MetadataValue(const std::vector<bool>& flags)
    : encoding_(owned(ValueType::kBool, true, flags.size(), std::string(flags.begin(), flags.end()))) {}

MetadataValue::MetadataValue(std::string_view text) : encoding_(encode_texts<std::string_view>({&text, 1}, false)) {}

MetadataValue::MetadataValue(const std::vector<std::string_view>& texts)
    : encoding_(encode_texts<std::string_view>(texts, true)) {}

MetadataValue::MetadataValue(const std::vector<std::string>& texts)
    : encoding_(encode_texts<std::string>(texts, true)) {}

std::string MetadataValue::type_text() const {
  return is_array() ? fmt::format("array of {} {}", size(), value_type_name(type()))
                    : std::string(value_type_name(type()));
}

std::string MetadataValue::text(size_t max_length) const {
  ItemReader items(*this);
  if (!is_array()) return item_text(items.next(), type(), max_length);
  std::string shown = "[";
  for (size_t index = 0; index < size(); ++index) {
    if (index > 0) shown += ", ";
    if (shown.size() >= max_length) return shown + "...]";
    shown += item_text(items.next(), type(), max_length - shown.size());
  }
  return shown + "]";
}

const MetadataValue* Metadata::value(std::string_view key) const {
  const auto place = places_.find(key);
  return place == places_.end() ? nullptr : &entries_[place->second].value;
}

void Metadata::set(std::string_view key, MetadataValue value) {
  const auto [place, is_new] = places_.emplace(key, entries_.size());
  if (is_new) {
    entries_.push_back({place->first, std::move(value)});
  } else {
    entries_[place->second].value = std::move(value);
  }
}

void Metadata::erase(std::string_view key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return;
  const size_t erased = place->second;
  places_.erase(place);
  entries_.erase(entries_.begin() + erased);
  for (auto& other : places_) other.second -= other.second > erased ? 1 : 0;
}

template <class T>
T Metadata::get(std::string_view key) const {
  const MetadataValue& found = required(*this, key);
  std::optional<T> converted = found.is_array() ? std::nullopt : convert<T>(ItemReader(found).next());
  if (!converted) mismatch(*this, key, expectation<T>());
  return *std::move(converted);
}

template <class T>
std::vector<T> Metadata::get_array(std::string_view key) const {
  const MetadataValue& found = required(*this, key);
  if (!found.is_array()) mismatch(*this, key, "an array, each item " + expectation<T>());
  ItemReader reader(found);
  std::vector<T> items;
  for (size_t index = 0; index < found.size(); ++index) {
    std::optional<T> converted = convert<T>(reader.next());
    if (!converted) mismatch(*this, key, fmt::format("an array whose item {} is {}", index, expectation<T>()));
    if (index == 0) items.reserve(found.size());
    items.push_back(*std::move(converted));
  }
  return items;
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define KHIPU_GETTERS(T)                               \
  template T Metadata::get<T>(std::string_view) const; \
  template std::vector<T> Metadata::get_array<T>(std::string_view) const
// NOLINTEND(bugprone-macro-parentheses)
KHIPU_GETTERS(bool);
KHIPU_GETTERS(uint8_t);
KHIPU_GETTERS(int32_t);
KHIPU_GETTERS(uint32_t);
KHIPU_GETTERS(int64_t);
KHIPU_GETTERS(uint64_t);
KHIPU_GETTERS(float);
KHIPU_GETTERS(double);
KHIPU_GETTERS(std::string);
KHIPU_GETTERS(std::string_view);

}  // namespace khipu
