// Numbers that all kernels must agree on.
#pragma once

namespace khipu {

// Adding it to a float of magnitude under 2^22 rounds that to the nearest integer, which is left in the low bits.
inline constexpr float kRoundingBias = 0x1.8p23F;

// Activations with no larger magnitude round to zero: 127 divided by it would overflow.
inline constexpr float kLeastMagnitude = 1e-30F;

// exp(x) is 0 below the first and constant above the second, which keeps the result a normal float.
inline constexpr float kExpLowest = -86.0F;
inline constexpr float kExpHighest = 88.0F;
inline constexpr float kLog2E = 1.44269504F;
// ln 2 in two parts, the first with few enough bits that its multiples are exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;
// Taylor's series, highest power first. On |r| <= ln 2 / 2 the next term is under 2^-27.
inline constexpr float kExpSeries[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F};

// GELU's tanh form is x * sigmoid(x * (kGeluLinear + kGeluCubic * x^2)): 2 * sqrt(2 / pi), and that times 0.044715.
inline constexpr float kGeluLinear = 1.59576912F;
inline constexpr float kGeluCubic = 0.0713548163F;

// erfc(z) = exp(-z^2) * t * (a series in t), with t = 1 / (1 + kErfcRate * z), to 1.5e-7 (Abramowitz and
// Stegun, 7.1.26).
inline constexpr float kErfcRate = 0.3275911F;
inline constexpr float kErfcSeries[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
inline constexpr float kRootOfHalf = 0.707106781F;

// ln(1 + y) = z * (a series in z^2), with z = y / (2 + y). For y <= 1 the next term is under 2^-26.
inline constexpr float kLogSeries[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F};

// Below this magnitude tanh(x) is x * (Taylor's series in x^2): its form with exp would cancel too many digits.
inline constexpr float kTanhSeriesLimit = 0.25F;
inline constexpr float kTanhSeries[] = {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F};

// A lower log decay counts as a decay of zero. What it would leave is 2^-57 of the state, and soon a subnormal number,
// on which some CPUs take a hundred times as long.
inline constexpr float kLeastLogDecay = -40.0F;

// Keeps sigmoid scores that have all underflowed from dividing 0 by 0.
inline constexpr float kLeastRoutingTotal = 1e-20F;

// Activation::kSignedRoot.
inline constexpr float kLeastSquare = 1e-6F;

// Activation::kClampedSwish.
inline constexpr float kSwishLimit = 7.0F;
inline constexpr float kSwishRate = 1.702F;

}  // namespace khipu
