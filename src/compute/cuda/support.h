#pragma once

#include "compute/plan.h"

namespace khipu::cuda {

// Raise it with any change to the bits that a kernel stores in a row or a state.
inline constexpr uint64_t kArithmeticVersion = 2;

// False for sizes past the kernels' limits, which no published model has, and for looking up a table that an adapter
// changes.
bool can_run(const Plan& plan, const Node& node);

}  // namespace khipu::cuda
