// What a template computes with: Python's values, cheap to copy.
//
// A container is fixed when it is made, and nests only so deep, so freeing one neither leaks nor overflows the stack.
// The exceptions, namespaces and lists that a template appends to, are emptied by the interpreter when it ends.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "jinja/text.h"

namespace khipu::jinja {

class Value;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // in the order of insertion

enum class Kind : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInteger,
  kFloat,
  kString,
  kList,
  kTuple,
  kGenerator,  // a list that is true even when empty, as the results of `map` and `select` are
  kDict,
  kNamespace,
  kLoop,      // items: the list that it walks, the index, the depth, the macro that recurses, the previous item
  kMethod,    // items: the receiver and the name
  kFunction,  // the index of a global function
  kMacro,     // the index of one of the interpreter's closures
};

class Value {
 public:
  Value() = default;
  explicit Value(Text text);
  explicit Value(List items, Kind kind = Kind::kList);
  explicit Value(Dict entries, Kind kind = Kind::kDict);
  // `name` is what was looked for, for error messages.
  static Value undefined(const Value& name);
  static Value none() { return {Kind::kNone, 0}; }
  static Value boolean(bool value) { return {Kind::kBool, value ? 1 : 0}; }
  static Value integer(int64_t value) { return {Kind::kInteger, value}; }
  static Value real(double value);
  static Value string(std::string_view bytes, Origin origin = Origin::kTemplate) { return Value(Text(bytes, origin)); }
  // Jinja's Markup: `+` escapes the other operand for HTML.
  static Value markup(Text text);
  static Value growable_list(List items);
  static Value callable(Kind kind, size_t index) { return {kind, static_cast<int64_t>(index)}; }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_absent() const { return kind_ <= Kind::kNone; }
  bool is_integral() const { return is(Kind::kBool) || is(Kind::kInteger); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  bool is_list_like() const { return kind_ >= Kind::kList && kind_ <= Kind::kGenerator; }
  bool is_markup() const { return is(Kind::kString) && special_; }
  bool is_growable() const { return is(Kind::kList) && special_; }
  bool is_same(const Value& other) const;
  bool truthy() const;

  // Each throws if the value is of another kind.
  int64_t as_integer() const;
  double as_real() const;
  const Text& text() const;
  const std::string& bytes() const { return text().bytes(); }
  const List& items() const;
  const Dict& entries() const;
  size_t callable_index() const { return static_cast<size_t>(number_); }

  // In a dict or a namespace. Null if the key is missing.
  const Value* find(const Value& key) const;
  // Undefined if the key is missing, or if this is no dict.
  Value field(std::string_view key) const;

  // Only for a growable list and for a namespace. Every copy of the value sees the change.
  List& shared_items() const;
  Dict& shared_entries() const;

  // "a string", "undefined 'name'".
  std::string describe() const;

 private:
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}
  void contain(const Value& inner);

  Kind kind_ = Kind::kUndefined;
  bool special_ = false;  // markup, or growable
  uint16_t depth_ = 0;    // of containers within containers
  int64_t number_ = 0;    // or the bits of a float
  std::shared_ptr<void> object_;
};

// Replaces the key's value, or adds the key at the end.
void set_entry(Dict& entries, Value key, Value value);

bool equal(const Value& left, const Value& right);
// Python's `<`.
bool less(const Value& left, const Value& right);
// What `for` walks: items, keys or characters. Undefined has none.
List elements(const Value& value);

}  // namespace khipu::jinja
