#pragma once

#include <algorithm>
#include <cmath>

#include "compute/math_constants.h"
#include "compute/ops/activation.h"

namespace khipu::cuda {

// The usual gates share one short formula, which a product applies to its own sums:
//   gate * sigmoid(gate * (linear + cubic * gate^2)) * (factor + offset)
struct Gating {
  bool applies = false;
  float linear = 1, cubic = 0, offset = 0;
  float limit = INFINITY;  // see GatedLinear

  static constexpr Gating of(Activation activation, float given_limit) {
    const float limit = given_limit > 0 ? given_limit : INFINITY;
    if (activation == Activation::kGeluTanh) return {true, kGeluLinear, kGeluCubic, 0, limit};
    if (activation == Activation::kClampedSwish) return {true, kSwishRate, 0, 1, std::min(limit, float{kSwishLimit})};
    return {.applies = activation == Activation::kSilu, .limit = limit};
  }
};

}  // namespace khipu::cuda
