#include "compute/cpu/nibble_grids.h"

#include <algorithm>

#include "formats/codebooks.h"

namespace khipu::cpu {
namespace {

constexpr uint8_t kIq1Values[] = {0xff, 0, 1};

template <size_t Entries>
std::array<uint32_t, Entries> as_nibbles(const uint64_t (&grid)[Entries], const uint8_t (&levels)[3]) noexcept {
  std::array<uint32_t, Entries> words{};
  for (size_t entry = 0; entry < Entries; ++entry) {
    for (int value = 0; value < 8; ++value) {
      const auto level = std::ranges::find(levels, static_cast<uint8_t>(grid[entry] >> 8 * value)) - levels;
      words[entry] |= level << (value % 4 * 8 + value / 4 * 4);
    }
  }
  return words;
}

}  // namespace

const std::array<uint32_t, 2048> kIq1Nibbles = as_nibbles(kIq1Grid, kIq1Values);
const std::array<uint32_t, 256> kIq2XxsNibbles = as_nibbles(kIq2XxsGrid, kIq2Magnitudes);
const std::array<uint32_t, 512> kIq2XsNibbles = as_nibbles(kIq2XsGrid, kIq2Magnitudes);
const std::array<uint32_t, 1024> kIq2SNibbles = as_nibbles(kIq2SGrid, kIq2Magnitudes);

}  // namespace khipu::cpu
