// See twins/activations.cpp.
#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

Floats gated(Floats value, Floats gate) { return value / (1 + exponential(-gate)); }

Floats positive_part(Floats x) { return x < 0 ? Floats{} : x; }

Floats at_most(Floats x, float limit) { return x > limit ? broadcast(limit) : x; }

Floats gelu_erf(Floats x) {
  const Floats z = magnitudes(x) * kRootOfHalf;
  const Floats t = 1 / fused(z, broadcast(kErfcRate), broadcast(1.0F));
  const Floats tail = series(kErfcSeries, t) * t * exponential(-z * z) * 0.5F;
  return x * (x < 0 ? tail : 1 - tail);
}

Floats softplus(Floats x) {
  const Floats y = exponential(-magnitudes(x));
  const Floats z = y / (2 + y);
  return positive_part(x) + series(kLogSeries, z * z) * z;
}

Floats signed_root(Floats x) {
  Floats roots = magnitudes(x) < kLeastSquare ? broadcast(kLeastSquare) : magnitudes(x);
  for (int lane = 0; lane < kLanes; ++lane) roots[lane] = __builtin_sqrtf(roots[lane]);
  return Floats(Words(roots) | (Words(x) & 0x80000000U));
}

}  // namespace

void activate(Activation activation, const float* input, const float* factors, float* result, int count) {
  const bool clamped = activation == Activation::kClampedSwish;
  const auto apply = [=](auto function) {
    for_vectors(count, [=](int at, int lanes) {
      const Floats activated = function(load_first(input + at, lanes));
      if (factors == nullptr) return store_first(result + at, activated, lanes);
      const Floats factor = load_first(factors + at, lanes);
      store_first(result + at, activated * (clamped ? 1 - at_most(-at_most(factor, kSwishLimit), kSwishLimit) : factor),
                  lanes);
    });
  };
  switch (activation) {
    case Activation::kSilu:
      return apply([](Floats x) { return gated(x, x); });
    case Activation::kGeluTanh:
      return apply([](Floats x) { return gated(x, x * fused(x * x, broadcast(kGeluCubic), broadcast(kGeluLinear))); });
    case Activation::kGeluErf:
      return apply([](Floats x) { return gelu_erf(x); });
    case Activation::kRelu:
      return apply([](Floats x) { return positive_part(x); });
    case Activation::kReluSquared:
      return apply([](Floats x) { return x < 0 ? Floats{} : x * x; });
    case Activation::kSigmoid:
      return apply([](Floats x) { return gated(broadcast(1.0F), x); });
    case Activation::kTanh:
      return apply([](Floats x) { return hyperbolic_tangent(x); });
    case Activation::kSoftplus:
      return apply([](Floats x) { return softplus(x); });
    case Activation::kExp:
      return apply([](Floats x) { return exponential(x); });
    case Activation::kSignedRoot:
      return apply([](Floats x) { return signed_root(x); });
    case Activation::kClampedSwish:
      return apply([](Floats x) { return gated(at_most(x, kSwishLimit), at_most(x, kSwishLimit) * kSwishRate); });
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
