// The definition of each kernel, one value at a time. Clarity is the only aim here.
#pragma once

#include <array>

#include "compute/cpu/kernels.h"

namespace khipu::cpu::twins {

const Kernels& kernels();

RowKernels row_kernels();
void activate(Activation activation, const float* input, const float* factors, float* result, int count);
void multiply(const MatmulTask& task);
void attend(const AttentionTask& task);
void convolve(const ConvolveTask& task);
void scan(const ScanTask& task);
void delta_rule(const DeltaTask& task);

// Our own, so that they are the same on every system and in every lane.
float exponential(float x);
float hyperbolic_tangent(float x);

// The upper half is added to the lower until one is left.
float sum_by_halves(std::array<float, kSumLanes> partial);

}  // namespace khipu::cpu::twins
