// The two 16-bit floats, held as their bits. Conversions round to nearest even, as the F16C instructions do.
#pragma once

#include <bit>
#include <cstdint>

namespace khipu {

inline float f16_to_float(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = (half & 0x7fffU) << 13;
  if ((half & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude);
  if ((half & 0x7c00U) != 0) return std::bit_cast<float>(sign | (magnitude + (112U << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(half & 0x3ffU) * 0x1p-24F));
}

inline uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return sign | 0x7e00U | ((magnitude >> 13) & 0x3ffU);
  if (magnitude >= 0x477ff000U) return sign | 0x7c00U;  // 65520 and up round to infinity
  if (magnitude < 0x38800000U) {
    // Subnormal: floats near 0.5 are 2^-24 apart, so the addition does the rounding.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U);
  }
  return sign | ((magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13);
}

constexpr float bf16_to_float(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

constexpr uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return (bits >> 16) | 0x40U;
  return (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
}

}  // namespace khipu
