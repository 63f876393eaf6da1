// Functions that use the GPU's own approximations.
#pragma once

#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/tasks/gating.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {

KHIPU_DEVICE float quick_exponential(float x) { return quick_power_of_two(x * kLog2E); }

KHIPU_DEVICE float gated(const Gating& gating, float gate, float factor) {
  gate = at_most(gate, gating.limit);
  const float opening = quick_reciprocal(1 + quick_exponential(-gate * fmaf(gating.cubic * gate, gate, gating.linear)));
  return gate * opening * (within(factor, gating.limit) + gating.offset);
}

}  // namespace khipu::cuda
