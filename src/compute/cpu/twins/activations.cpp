#include <bit>
#include <cmath>
#include <span>

#include "compute/cpu/constants.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu::twins {
namespace {

// The highest power comes first.
float series(std::span<const float> terms, float x) {
  float sum = terms[0];
  for (const float term : terms.subspan(1)) sum = std::fma(sum, x, term);
  return sum;
}

float gated(float value, float gate) { return value / (1 + exponential(-gate)); }

float gelu_erf(float x) {
  const float z = std::abs(x) * kRootOfHalf;
  const float t = 1 / std::fma(z, kErfcRate, 1.0F);
  const float tail = series(kErfcSeries, t) * t * exponential(-z * z) * 0.5F;
  return x * (x < 0 ? tail : 1 - tail);
}

float softplus(float x) {
  const float y = exponential(-std::abs(x));
  const float z = y / (2 + y);
  return (x < 0 ? 0 : x) + series(kLogSeries, z * z) * z;
}

float at_most(float x, float limit) { return x > limit ? limit : x; }

float activated(Activation activation, float x) {
  switch (activation) {
    case Activation::kSilu:
      return gated(x, x);
    case Activation::kGeluTanh:
      return gated(x, x * std::fma(x * x, kGeluCubic, kGeluLinear));
    case Activation::kGeluErf:
      return gelu_erf(x);
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kReluSquared:
      return x < 0 ? 0 : x * x;
    case Activation::kSigmoid:
      return gated(1, x);
    case Activation::kTanh:
      return hyperbolic_tangent(x);
    case Activation::kSoftplus:
      return softplus(x);
    case Activation::kExp:
      return exponential(x);
    case Activation::kSignedRoot:
      return std::copysign(std::sqrt(std::abs(x) < kLeastSquare ? kLeastSquare : std::abs(x)), x);
    case Activation::kClampedSwish:
      return gated(at_most(x, kSwishLimit), at_most(x, kSwishLimit) * kSwishRate);
  }
  return x;
}

}  // namespace

float exponential(float x) {
  if (x < kExpLowest) return 0;
  x = x > kExpHighest ? kExpHighest : x;
  // x = n * ln 2 + r, so exp(x) = 2^n * exp(r).
  const float biased = std::fma(x, kLog2E, kRoundingBias);
  const float n = biased - kRoundingBias;
  const float r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
  return series(kExpSeries, r) * std::bit_cast<float>((std::bit_cast<uint32_t>(biased) + 127) << 23);
}

float hyperbolic_tangent(float x) {
  return std::abs(x) < kTanhSeriesLimit ? series(kTanhSeries, x * x) * x : 1 - 2 / (exponential(x + x) + 1);
}

void activate(Activation activation, const float* input, const float* factors, float* result, int count) {
  for (int i = 0; i < count; ++i) {
    float factor = factors == nullptr ? 1 : factors[i];
    if (factors != nullptr && activation == Activation::kClampedSwish) {
      factor = 1 - at_most(-at_most(factor, kSwishLimit), kSwishLimit);
    }
    result[i] = activated(activation, input[i]) * factor;
  }
}

}  // namespace khipu::cpu::twins
