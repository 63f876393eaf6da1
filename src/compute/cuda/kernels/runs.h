// A run of 32 values of any type, as floats or as 16-bit floats.
#pragma once

#include <cmath>

#include "base/float16.h"
#include "compute/cuda/kernels/decoders.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {

inline constexpr float kLargestHalf = 65504;

KHIPU_DEVICE float within_halves(float value) { return within(value, kLargestHalf); }

constexpr bool is_float(TensorType type) {
  return type == TensorType::kF32 || type == TensorType::kF16 || type == TensorType::kBF16;
}

KHIPU_DEVICE float read_half(TensorType type, const std::byte* row, size_t index) {
  const uint16_t bits = reinterpret_cast<const uint16_t*>(row)[index];
  return type == TensorType::kF16 ? from_half(bits) : bf16_to_float(bits);
}

KHIPU_DEVICE float read_float(TensorType type, const std::byte* row, size_t index) {
  return type == TensorType::kF32 ? reinterpret_cast<const float*>(row)[index] : read_half(type, row, index);
}

// A row of `width` values.
struct TypedRow {
  TensorType type;
  const std::byte* bytes;
  int width;
  const void* codebook = nullptr;
};

// body(i, value) for each value of the run that the row has. The loop is unrolled, so `i` may index registers.
template <class Types, class Body>
KHIPU_DEVICE void for_values(const TypedRow& row, int number, const Body& body) {
  if (is_float(row.type)) {
#pragma unroll
    for (int i = 0; i < kRunValues; ++i) {
      if (number * kRunValues + i < row.width) body(i, read_float(row.type, row.bytes, number * kRunValues + i));
    }
    return;
  }
  const QuantRun run = Types::read(row.type, row.bytes, number, row.codebook);
#pragma unroll
  for (int i = 0; i < kRunValues; ++i) {
    const int quant = static_cast<int>(run.quants[i / 4] >> i % 4 * 8 & 255) - run.offset;
    body(i, run.scales[i / 16] * static_cast<float>(quant) - run.mins[i / 16]);
  }
}

// Quants become halves only as they are asked for, which takes fewer registers.
class QuantHalves {
 public:
  QuantHalves() = default;
  // With `sixteenths`, the run has no offset, and its quants are in the high nibbles.
  KHIPU_DEVICE explicit QuantHalves(const QuantRun& run, bool sixteenths = false)
      : base_((sixteenths ? kHalfOf64 : kHalfOf1024) * 0x10001U), raised_offset_(base_ + run.offset * 0x10001U) {
#pragma unroll
    for (int word = 0; word < 8; ++word) quants_[word] = run.quants[word];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scales_[half] = to_halves(run.scales[half], run.scales[half]);
      terms_[half] = to_halves(-run.mins[half], -run.mins[half]);
    }
  }

  // Values [8 * index, 8 * index + 8).
  KHIPU_DEVICE FourWords octet(int index) const {
    FourWords pairs;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      // A byte under the bits of 1024 is that much more, and under those of 64 a sixteenth of that.
      const HalfPair raised = pick_bytes(quants_[2 * index + pair / 2], base_, pair % 2 == 0 ? 0x5150 : 0x5352);
      pairs.words[pair] =
          multiply_add_halves(subtract_halves(raised, raised_offset_), scales_[index / 2], terms_[index / 2]);
    }
    return pairs;
  }

 private:
  static constexpr uint32_t kHalfOf1024 = 0x6400, kHalfOf64 = 0x5400;

  uint32_t quants_[8];
  HalfPair base_, raised_offset_, scales_[2], terms_[2];
};

// The same for F16 and BF16, in rows that are aligned to 16 bytes.
template <TensorType Type, int OctetsApart = 16>
struct FloatHalves {
  const FourWords* run;

  KHIPU_DEVICE FourWords octet(int index) const {
    FourWords pairs = run[index * OctetsApart / 16];
    if constexpr (Type == TensorType::kBF16) {
#pragma unroll
      for (HalfPair& pair : pairs.words)
        pair = to_halves(within_halves(bf16_to_float(pair)), within_halves(bf16_to_float(pair >> 16)));
    }
    return pairs;
  }
};

}  // namespace khipu::cuda
