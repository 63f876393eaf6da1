#include "jinja/value.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

constexpr int kMaxDepth = 300;
// An allocation with its counts is about as large as this many items.
constexpr uint64_t kAllocationSteps = 3;

bool equal_entries(const Value& left, const Value& right) {
  return left.entries().size() == right.entries().size() &&
         std::all_of(left.entries().begin(), left.entries().end(), [&](const auto& entry) {
           const Value* other = right.find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

Value::Value(Text text) : kind_(Kind::kString), object_(std::make_shared<Text>(std::move(text))) {
  spend(kAllocationSteps);
}

Value::Value(List items, Kind kind) : kind_(kind) {
  spend(kAllocationSteps + items.size());
  for (const Value& item : items) contain(item);
  object_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict entries, Kind kind) : kind_(kind) {
  spend(kAllocationSteps + 2 * entries.size());
  for (const auto& [key, value] : entries) {
    contain(key);
    contain(value);
  }
  if (kind == Kind::kNamespace) depth_ = 0;  // the interpreter holds it, so freeing stops here
  object_ = std::make_shared<Dict>(std::move(entries));
}

void Value::contain(const Value& inner) {
  if (inner.depth_ >= kMaxDepth) fail("a value nests more than {} deep", kMaxDepth);
  depth_ = std::max<uint16_t>(depth_, inner.depth_ + 1);
}

Value Value::undefined(const Value& name) {
  Value result;
  if (name.is(Kind::kString)) result.object_ = name.object_;
  return result;
}

Value Value::real(double value) { return {Kind::kFloat, std::bit_cast<int64_t>(value)}; }

Value Value::markup(Text text) {
  Value result(std::move(text));
  result.special_ = true;
  return result;
}

Value Value::growable_list(List items) {
  Value result(std::move(items));
  result.special_ = true;
  return result;
}

bool Value::is_same(const Value& other) const {
  return kind_ == other.kind_ && number_ == other.number_ && object_ == other.object_;
}

bool Value::truthy() const {
  if (is_absent()) return false;
  if (is_number()) return as_real() != 0;
  if (is(Kind::kString)) return !text().empty();
  if (is(Kind::kList) || is(Kind::kTuple)) return !items().empty();
  return !is(Kind::kDict) || !entries().empty();
}

int64_t Value::as_integer() const {
  if (!is_integral()) fail("expected an integer, found {}", describe());
  return number_;
}

double Value::as_real() const {
  if (!is_number()) fail("expected a number, found {}", describe());
  return is(Kind::kFloat) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
}

const Text& Value::text() const {
  if (!is(Kind::kString)) fail("expected a string, found {}", describe());
  return *static_cast<const Text*>(object_.get());
}

const List& Value::items() const {
  if (!is_list_like() && !is(Kind::kLoop) && !is(Kind::kMethod)) fail("expected a list, found {}", describe());
  return *static_cast<const List*>(object_.get());
}

const Dict& Value::entries() const {
  if (!is(Kind::kDict) && !is(Kind::kNamespace)) fail("expected a mapping, found {}", describe());
  return *static_cast<const Dict*>(object_.get());
}

List& Value::shared_items() const {
  if (!is_growable()) fail("only a list that the template wrote out can be changed");
  return *static_cast<List*>(object_.get());
}

Dict& Value::shared_entries() const {
  if (!is(Kind::kNamespace)) fail("only a namespace's attributes can be set, and this is {}", describe());
  return *static_cast<Dict*>(object_.get());
}

const Value* Value::find(const Value& key) const {
  for (const auto& entry : entries()) {
    if (equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

Value Value::field(std::string_view key) const {
  const Value* found = is(Kind::kDict) ? find(string(key)) : nullptr;
  return found != nullptr ? *found : Value();
}

std::string Value::describe() const {
  static constexpr const char* kNames[] = {"an undefined value", "none",   "a boolean", "an integer",  "a float",
                                           "a string",           "a list", "a tuple",   "a generator", "a mapping",
                                           "a namespace",        "a loop", "a method",  "a function",  "a macro"};
  if (is(Kind::kUndefined) && object_) {
    return fmt::format("the undefined '{:.80}'", static_cast<const Text*>(object_.get())->bytes());
  }
  return kNames[static_cast<int>(kind_)];
}

void set_entry(Dict& entries, Value key, Value value) {
  for (auto& entry : entries) {
    if (equal(entry.first, key)) {
      entry.second = std::move(value);
      return;
    }
  }
  entries.emplace_back(std::move(key), std::move(value));
}

bool equal(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::kString)) {
    if (left.text().size() != right.text().size()) return false;
    spend_bytes(left.text().size());
    return left.bytes() == right.bytes();
  }
  if (left.is_absent() || left.is_same(right)) return true;
  const Recursion recursion;
  if (left.is(Kind::kDict)) return equal_entries(left, right);
  return left.is_list_like() &&
         std::equal(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(), jinja::equal);
}

bool less(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    spend_bytes(std::min(left.text().size(), right.text().size()));
    return left.bytes() < right.bytes();
  }
  if (left.kind() != right.kind() || !left.is_list_like()) {
    fail("cannot order {} and {}", left.describe(), right.describe());
  }
  const Recursion recursion;
  const auto [one, other] =
      std::mismatch(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(), equal);
  return other != right.items().end() && (one == left.items().end() || less(*one, *other));
}

List elements(const Value& value) {
  List result;
  if (value.is_list_like()) {
    spend(value.items().size());
    result = value.items();
  } else if (value.is(Kind::kDict)) {
    spend(value.entries().size());
    for (const auto& entry : value.entries()) result.push_back(entry.first);
  } else if (value.is(Kind::kString)) {
    const std::vector<size_t> offsets = character_offsets(value.bytes());
    for (size_t index = 1; index < offsets.size(); ++index) {
      result.emplace_back(value.text().part(offsets[index - 1], offsets[index]));
    }
  } else if (!value.is(Kind::kUndefined)) {
    fail("cannot loop over {}", value.describe());
  }
  return result;
}

}  // namespace khipu::jinja
