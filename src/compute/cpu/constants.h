// Numbers that the twins and the vector kernels must agree on.
#pragma once

namespace khipu::cpu {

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

}  // namespace khipu::cpu
