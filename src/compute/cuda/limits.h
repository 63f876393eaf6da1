#pragma once

#include "compute/limits.h"
#include "compute/network.h"

namespace khipu::cuda {

// Of reading its memory, and of the MMAs that the kernels use. It takes under a second, and for that long an eighth of
// the GPU's free memory.
Limits measure_limits(const GpuShare& share);

}  // namespace khipu::cuda
