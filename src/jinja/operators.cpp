#include "jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

int64_t integer_power(int64_t base, int64_t exponent, bool& overflow) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) overflow |= __builtin_mul_overflow(result, base, &result);
    if (exponent > 1) overflow |= __builtin_mul_overflow(base, base, &base);
  }
  return result;
}

int64_t integer_arithmetic(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflow = false;
  if (operation == Operator::kAdd) {
    overflow = __builtin_add_overflow(left, right, &result);
  } else if (operation == Operator::kSubtract) {
    overflow = __builtin_sub_overflow(left, right, &result);
  } else if (operation == Operator::kMultiply) {
    overflow = __builtin_mul_overflow(left, right, &result);
  } else if (operation == Operator::kPower) {
    result = integer_power(left, right, overflow);
  } else if (left == INT64_MIN && right == -1) {
    overflow = true;
  } else {
    // Python rounds a quotient down, not towards zero.
    const bool adjust = left % right != 0 && (left < 0) != (right < 0);
    result = operation == Operator::kModulo ? left % right + (adjust ? right : 0) : left / right - (adjust ? 1 : 0);
  }
  if (overflow) fail("an integer does not fit in 64 bits");
  return result;
}

double real_arithmetic(Operator operation, double left, double right) {
  if (operation == Operator::kAdd) return left + right;
  if (operation == Operator::kSubtract) return left - right;
  if (operation == Operator::kMultiply) return left * right;
  if (operation == Operator::kDivide) return left / right;
  if (operation == Operator::kPower) return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return operation == Operator::kModulo ? std::copysign(remainder, right)
                                        : std::copysign(std::round((left - remainder) / right), left / right);
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  if (operation >= Operator::kDivide && operation <= Operator::kModulo && !right.truthy()) fail("division by zero");
  const bool whole = left.is_integral() && right.is_integral() && operation != Operator::kDivide &&
                     (operation != Operator::kPower || right.as_integer() >= 0);
  return whole ? Value::integer(integer_arithmetic(operation, left.as_integer(), right.as_integer()))
               : Value::real(real_arithmetic(operation, left.as_real(), right.as_real()));
}

Value add_strings(const Value& left, const Value& right) {
  const bool markup = left.is_markup() || right.is_markup();
  Text sum;
  for (const Value* operand : {&left, &right}) {
    if (markup && !operand->is_markup()) {
      sum.append(escape_html(operand->text()));
    } else {
      sum.append(operand->text());
    }
  }
  return markup ? Value::markup(std::move(sum)) : Value(std::move(sum));
}

void extend(List& items, const List& more) {
  spend(1 + more.size());
  items.insert(items.end(), more.begin(), more.end());
}

Value repeat(const Value& sequence, int64_t count) {
  if (sequence.is(Kind::kString)) {
    Text text;
    for (; count > 0; --count) text.append(sequence.text());
    return Value(std::move(text));
  }
  List items;
  for (; count > 0; --count) extend(items, sequence.items());
  return Value(std::move(items), sequence.kind());
}

Value calculate(Operator operation, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return arithmetic(operation, left, right);
  if (operation == Operator::kAdd && left.kind() == right.kind()) {
    if (left.is(Kind::kString)) return add_strings(left, right);
    if (left.is_list_like()) {
      List items = elements(left);
      extend(items, right.items());
      return Value(std::move(items), left.kind());
    }
  }
  if (operation == Operator::kMultiply) {
    const auto repeats = [](const Value& value) { return value.is(Kind::kString) || value.is_list_like(); };
    if (repeats(left) && right.is_integral()) return repeat(left, right.as_integer());
    if (left.is_integral() && repeats(right)) return repeat(right, left.as_integer());
  }
  if (operation == Operator::kModulo && left.is(Kind::kString)) return Value(format_with_percent(left.text(), right));
  static constexpr const char* kSigns[] = {"+", "-", "*", "/", "//", "%", "**"};
  fail("cannot apply {} to {} and {}", kSigns[static_cast<int>(operation)], left.describe(), right.describe());
}

bool contains(const Value& container, const Value& wanted) {
  if (container.is(Kind::kUndefined)) return false;
  if (container.is(Kind::kString)) return find_first(container.bytes(), wanted.bytes()) != std::string::npos;
  if (container.is(Kind::kDict)) return container.find(wanted) != nullptr;
  if (!container.is_list_like()) fail("cannot look for something in {}", container.describe());
  return std::any_of(container.items().begin(), container.items().end(),
                     [&](const Value& candidate) { return equal(candidate, wanted); });
}

Value loop_attribute(const Value& loop, const Value& name) {
  const List& items = loop.items()[0].items();
  const int64_t index = loop.items()[1].as_integer();
  const int64_t depth = loop.items()[2].as_integer();
  const auto count = static_cast<int64_t>(items.size());
  const std::string_view wanted = name.bytes();
  if (wanted == "index0") return Value::integer(index);
  if (wanted == "index") return Value::integer(index + 1);
  if (wanted == "first") return Value::boolean(index == 0);
  if (wanted == "last") return Value::boolean(index + 1 == count);
  if (wanted == "length") return Value::integer(count);
  if (wanted == "revindex") return Value::integer(count - index);
  if (wanted == "revindex0") return Value::integer(count - index - 1);
  if (wanted == "depth") return Value::integer(depth + 1);
  if (wanted == "depth0") return Value::integer(depth);
  if (wanted == "previtem") return loop.items()[4];
  if (wanted == "nextitem" && index + 1 < count) return items[index + 1];
  return Value::undefined(name);
}

Value method(const Value& value, const Value& name) {
  if (!name.is(Kind::kString) || find_method(value.kind(), name.bytes()) == nullptr) return Value::undefined(name);
  return Value(List{value, name}, Kind::kMethod);
}

Value plain_item(const Value& value, const Value& key) {
  if (value.is(Kind::kUndefined)) fail("cannot look inside {}", value.describe());
  if (value.is(Kind::kDict) || value.is(Kind::kNamespace)) {
    if (const Value* found = value.find(key)) return *found;
  } else if (value.is(Kind::kLoop) && key.is(Kind::kString)) {
    return loop_attribute(value, key);
  } else if (key.is_integral() && (value.is_list_like() || value.is(Kind::kString))) {
    const auto count = static_cast<int64_t>(length(value));
    const int64_t index = key.as_integer() < 0 ? key.as_integer() + count : key.as_integer();
    if (index < 0 || index >= count) return {};
    if (value.is_list_like()) return value.items()[index];
    return slice(value, Value::integer(index), Value::integer(index + 1), Value::none());
  }
  return Value::undefined(key);
}

}  // namespace

Value apply(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::kConcatenate: {
      Text text = to_text(left);
      print(right, text);
      return Value(std::move(text));
    }
    case Operator::kEqual:
      return Value::boolean(equal(left, right));
    case Operator::kNotEqual:
      return Value::boolean(!equal(left, right));
    case Operator::kLess:
      return Value::boolean(less(left, right));
    case Operator::kLessOrEqual:
      return Value::boolean(less(left, right) || equal(left, right));
    case Operator::kGreater:
      return Value::boolean(less(right, left));
    case Operator::kGreaterOrEqual:
      return Value::boolean(less(right, left) || equal(left, right));
    case Operator::kIn:
      return Value::boolean(contains(right, left));
    case Operator::kNotIn:
      return Value::boolean(!contains(right, left));
    default:
      return calculate(operation, left, right);
  }
}

int64_t truncate_to_integer(double value) {
  if (!(std::abs(value) < 0x1p63)) fail("{} does not fit in an integer", value);
  return static_cast<int64_t>(value);
}

size_t length(const Value& value) {
  if (value.is(Kind::kUndefined)) return 0;
  if (value.is(Kind::kString)) return count_characters(value.bytes());
  if (value.is(Kind::kDict)) return value.entries().size();
  if (!value.is_list_like()) fail("{} has no length", value.describe());
  return value.items().size();
}

Value attribute(const Value& value, const Value& name) {
  Value found = method(value, name);
  return found.is(Kind::kUndefined) ? plain_item(value, name) : found;
}

Value item(const Value& value, const Value& key) {
  Value found = plain_item(value, key);
  return found.is(Kind::kUndefined) ? method(value, key) : found;
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const bool string = value.is(Kind::kString);
  const std::vector<size_t> offsets = string ? character_offsets(value.bytes()) : std::vector<size_t>();
  const auto count = static_cast<int64_t>(string ? offsets.size() - 1 : value.items().size());
  const int64_t stride = step.is(Kind::kNone) ? 1 : std::clamp(step.as_integer(), -count - 1, count + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool at_end) {
    if (given.is(Kind::kNone)) return at_end ? lowest + count : lowest;
    return std::clamp(given.as_integer() < 0 ? given.as_integer() + count : given.as_integer(), lowest, lowest + count);
  };
  const int64_t end = bound(stop, stride > 0);
  Text text;
  List items;
  for (int64_t index = bound(start, stride < 0); stride > 0 ? index < end : index > end; index += stride) {
    if (string) {
      text.append(value.text(), offsets[index], offsets[index + 1]);
    } else {
      items.push_back(value.items()[index]);
    }
  }
  return string ? Value(std::move(text)) : Value(std::move(items), value.kind());
}

}  // namespace khipu::jinja
