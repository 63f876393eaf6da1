#include "compute/ops/positions.h"

#include <cmath>

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const RopeAngles& op, const Shapes& /*shapes*/) { return static_cast<int>(2 * op.frequencies.size()); }

int result_width(const Rope& op, const Shapes& shapes) {
  expect_multiple("the width of the rotated heads", op.head_width, shapes.input(0));
  if (op.first_channel < 0 || shapes.input(1) > op.head_width - op.first_channel) {
    fail("RoPE cannot rotate {} channels of a head of {}", shapes.input(1), op.head_width - op.first_channel);
  }
  return shapes.input(0);
}

int result_width(const ScaleByPosition& op, const Shapes& shapes) {
  if (op.period < 1) fail("the period of the query scale must be positive, not {}", op.period);
  return shapes.input(0);
}

float ScaleByPosition::factor_at(int position) const {
  const int periods = (position + offset) / period;
  return static_cast<float>(1 + beta * std::log1p(periods));
}

}  // namespace khipu
