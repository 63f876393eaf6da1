// Functions of a few values, which the CPU's twins and the GPU's kernels share. They are our own, so that they are the
// same on every system and in every lane.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "compute/math_constants.h"
#include "compute/ops/activation.h"
#include "compute/ops/streams.h"

#ifdef __CUDACC__
#define KHIPU_ANYWHERE __host__ __device__ inline
#else
#define KHIPU_ANYWHERE inline
#endif

namespace khipu {

// The highest power comes first. A GPU cannot read the host's arrays, so the terms are taken when it is compiled.
template <const auto& Terms, size_t Count = std::size(Terms)>
KHIPU_ANYWHERE float series(float x) {
  constexpr float kLast = Terms[Count - 1];
  if constexpr (Count > 1) return fmaf(series<Terms, Count - 1>(x), x, kLast);
  return kLast;
}

KHIPU_ANYWHERE float at_most(float x, float limit) { return x > limit ? limit : x; }
KHIPU_ANYWHERE float within(float x, float limit) { return -at_most(-at_most(x, limit), limit); }

KHIPU_ANYWHERE float exponential(float x) {
  if (x < kExpLowest) return 0;
  x = at_most(x, kExpHighest);
  // x = n * ln 2 + r, so exp(x) = 2^n * exp(r).
  const float biased = fmaf(x, kLog2E, kRoundingBias);
  const float n = biased - kRoundingBias;
  const float r = fmaf(n, -kLn2Low, fmaf(n, -kLn2High, x));
  return series<kExpSeries>(r) * std::bit_cast<float>((std::bit_cast<uint32_t>(biased) + 127) << 23);
}

KHIPU_ANYWHERE float hyperbolic_tangent(float x) {
  return fabsf(x) < kTanhSeriesLimit ? series<kTanhSeries>(x * x) * x : 1 - 2 / (exponential(x + x) + 1);
}

KHIPU_ANYWHERE float times_sigmoid(float value, float gate) { return value / (1 + exponential(-gate)); }

KHIPU_ANYWHERE float gelu_erf(float x) {
  const float z = fabsf(x) * kRootOfHalf;
  const float t = 1 / fmaf(z, kErfcRate, 1.0F);
  const float tail = series<kErfcSeries>(t) * t * exponential(-z * z) * 0.5F;
  return x * (x < 0 ? tail : 1 - tail);
}

KHIPU_ANYWHERE float softplus(float x) {
  const float y = exponential(-fabsf(x));
  const float z = y / (2 + y);
  return (x < 0 ? 0 : x) + series<kLogSeries>(z * z) * z;
}

KHIPU_ANYWHERE float activated(Activation activation, float x) {
  switch (activation) {
    case Activation::kSilu:
      return times_sigmoid(x, x);
    case Activation::kGeluTanh:
      return times_sigmoid(x, x * fmaf(x * x, kGeluCubic, kGeluLinear));
    case Activation::kGeluErf:
      return gelu_erf(x);
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kReluSquared:
      return x < 0 ? 0 : x * x;
    case Activation::kSigmoid:
      return times_sigmoid(1, x);
    case Activation::kTanh:
      return hyperbolic_tangent(x);
    case Activation::kSoftplus:
      return softplus(x);
    case Activation::kExp:
      return exponential(x);
    case Activation::kSignedRoot:
      return copysignf(sqrtf(fabsf(x) < kLeastSquare ? kLeastSquare : fabsf(x)), x);
    case Activation::kClampedSwish:
      return times_sigmoid(at_most(x, kSwishLimit), at_most(x, kSwishLimit) * kSwishRate);
  }
  return x;
}

// What becomes of the factor that an activation gates.
KHIPU_ANYWHERE float gated_factor(Activation activation, float factor) {
  return activation == Activation::kClampedSwish ? 1 + within(factor, kSwishLimit) : factor;
}

KHIPU_ANYWHERE float decay_of(float log_decay) { return log_decay < kLeastLogDecay ? 0 : exponential(log_decay); }

// Bits that rise with the value. Adding zero makes -0 equal to 0.
KHIPU_ANYWHERE uint32_t ordered_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);
  return bits >> 31 == 0 ? bits | 1U << 31 : ~bits;
}

// See Routing. It is never NaN, so that the groups have a strict order and exactly `groups_used` of them are open.
template <class Merit>
KHIPU_ANYWHERE float merit_of_group(const Merit& of_member, int size, bool by_best_two) {
  float best = -INFINITY;
  float second = -INFINITY;
  for (int member = 0; member < size; ++member) {
    const float merit = of_member(member);
    if (merit > second) second = at_most(merit, best);
    if (merit > best) best = merit;
  }
  const float merit = by_best_two && size > 1 ? best + second : best;
  return std::isnan(merit) ? -INFINITY : merit;
}

// Sinkhorn is this for each stream, and then divide_by_sum for each line in each of passes 1 to 2 * iterations - 1.
KHIPU_ANYWHERE void softmax_of_stream(const Sinkhorn& op, const float* logits, int from, float* weights) {
  const int size = op.streams;
  logits += from * size;
  float greatest = logits[0];
  for (int to = 1; to < size; ++to) greatest = fmaxf(greatest, logits[to]);
  float total = 0;
  for (int to = 0; to < size; ++to) total += weights[to * size + from] = exponential(logits[to] - greatest);
  for (int to = 0; to < size; ++to) weights[to * size + from] = weights[to * size + from] / total + op.epsilon;
}

KHIPU_ANYWHERE void divide_by_sum(const Sinkhorn& op, int pass, int line, float* weights) {
  const int along_line = pass % 2 == 1 ? 1 : op.streams;
  float* values = weights + line * (pass % 2 == 1 ? op.streams : 1);
  float total = 0;
  for (int index = 0; index < op.streams; ++index) total += values[index * along_line];
  for (int index = 0; index < op.streams; ++index) values[index * along_line] /= total + op.epsilon;
}

}  // namespace khipu
