// The codebooks of eight values with one word to an entry, so that a single gather fetches it. Value i is in the low
// nibble of byte i, and value 4 + i in the high one.
#pragma once

#include <array>
#include <cstdint>

namespace khipu::cpu {

// A nibble is the value plus 1.
extern const std::array<uint32_t, 2048> kIq1Nibbles;

// A nibble is the index of the magnitude among these.
inline constexpr uint8_t kIq2Magnitudes[] = {8, 25, 43};
extern const std::array<uint32_t, 256> kIq2XxsNibbles;
extern const std::array<uint32_t, 512> kIq2XsNibbles;
extern const std::array<uint32_t, 1024> kIq2SNibbles;

}  // namespace khipu::cpu
