// The tables that the IQ and FP4 types index. Byte i of a grid's entry, counting from the lowest, is value i.
#pragma once

#include <array>
#include <cstdint>

namespace khipu {

// Eight int8_t of -1, 0 or 1, for IQ1_S and IQ1_M.
alignas(64) extern const uint64_t kIq1Grid[2048];

// Eight magnitudes, at most 43.
alignas(64) extern const uint64_t kIq2XxsGrid[256];
alignas(64) extern const uint64_t kIq2XsGrid[512];
alignas(64) extern const uint64_t kIq2SGrid[1024];

// Four magnitudes, at most 62 and 15.
alignas(64) extern const uint32_t kIq3XxsGrid[256];
alignas(64) extern const uint32_t kIq3SGrid[512];

// The levels of IQ4_NL and IQ4_XS.
inline constexpr std::array<int8_t, 16> kIq4Values = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};

// Twice the value of each 4-bit float (E2M1), for MXFP4 and NVFP4.
inline constexpr std::array<int8_t, 16> kFp4Values = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

}  // namespace khipu
