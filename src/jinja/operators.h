// Arithmetic, membership and look-ups, with Python's rules. Integers have 64 bits, and overflow is an error.
#pragma once

#include "jinja/value.h"

namespace khipu::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value apply(Operator operation, const Value& left, const Value& right);
int64_t truncate_to_integer(double value);
size_t length(const Value& value);

// `value.name` tries methods and then items; `value[key]` tries them in the other order.
Value attribute(const Value& value, const Value& name);
Value item(const Value& value, const Value& key);
// A bound that is none is left out.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace khipu::jinja
