// The definition of each kernel, one value at a time. Clarity is the only aim here.
#pragma once

#include <array>

#include "compute/cpu/kernels.h"
#include "compute/scalar_math.h"

namespace khipu::cpu::twins {

const Kernels& kernels();

RowKernels row_kernels();
void multiply(const MatmulTask& task);
void attend(const AttentionTask& task);
void convolve(const ConvolveTask& task);
void scan(const ScanTask& task);
void delta_rule(const DeltaTask& task);

// The upper half is added to the lower until one is left.
float sum_by_halves(std::array<float, kSumLanes> partial);

}  // namespace khipu::cpu::twins
