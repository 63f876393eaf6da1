// A row as the threads of a block share it. An octet is the same pair of each of a step's runs, since those lie side by
// side when they are rounded.
#pragma once

#include <bit>
#include <cmath>

#include "base/bytes.h"
#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/tasks/tiles.h"

namespace khipu::cuda {

inline constexpr int kStepOctets = kStepColumns / 8;

KHIPU_DEVICE int octets_in(int width) { return divide_up(width, kStepColumns) * kStepOctets; }

struct Octet {
  float values[8];

  KHIPU_DEVICE static int column_of(unsigned octet, int value) {
    return static_cast<int>(octet / kStepOctets * kStepColumns + octet % kStepOctets * 2) + value / 2 * kRunValues +
           value % 2;
  }

  // With zeros past the row's end.
  KHIPU_DEVICE static Octet of(const float* row, int width, int octet) {
    Octet own;
#pragma unroll
    for (int value = 0; value < 8; ++value)
      own.values[value] = column_of(octet, value) < width ? row[column_of(octet, value)] : 0;
    return own;
  }

  KHIPU_DEVICE float add_squares(float centre, int width, int octet, float sum) const {
#pragma unroll
    for (int value = 0; value < 8; ++value) {
      if (column_of(octet, value) < width) sum = fmaf(values[value] - centre, values[value] - centre, sum);
    }
    return sum;
  }

  KHIPU_DEVICE float largest(float so_far) const {
#pragma unroll
    for (const float value : values) so_far = fmaxf(so_far, fabsf(value));
    return so_far;
  }
};

// Writes one row of RoundedRows.
class RowRounder {
 public:
  // The scaling brings the largest value to between 2^13 and 2^14.
  KHIPU_DEVICE RowRounder(const RoundedRows& rows, bool few, int row, float largest)
      : rows_(rows), few_(few), row_(row), exponent_(std::clamp(std::bit_cast<int>(largest) >> 23, 20, 250)) {}

  KHIPU_DEVICE void write_factor() const { rows_.factors[row_] = std::bit_cast<float>((exponent_ - 13) << 23); }

  KHIPU_DEVICE void write(const Octet& own, unsigned octet) const {
    const auto factor = std::bit_cast<float>((267 - exponent_) << 23);
    FourWords pairs;
#pragma unroll
    for (int run = 0; run < kStepRuns; ++run)
      pairs.words[run] = to_halves(own.values[2 * run] * factor, own.values[2 * run + 1] * factor);
    std::byte* tile = in_global(rows_.tile_at(octet / kStepOctets, row_));
    const auto place = [&](int run) {
      return tile + RoundedRows::place_of(few_, row_ % kTileTokens, run, octet % kStepOctets);
    };
    if (!few_) return void(*reinterpret_cast<FourWords*>(place(0)) = pairs);
#pragma unroll
    for (int run = 0; run < kStepRuns; ++run) *reinterpret_cast<HalfPair*>(place(run)) = pairs.words[run];
  }

 private:
  const RoundedRows& rows_;
  bool few_;
  int row_, exponent_;
};

}  // namespace khipu::cuda
