// Stored keys and values as floats, with the bits of dequantize().
#include "compute/cpu/simd/parts.h"
#include "formats/blocks.h"
#include "formats/codebooks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

using enum TensorType;

Ints sign_extended(Words bytes) { return Ints(bytes << 24) >> 24; }

// The quants of a block from `at` on. After the scale come the minimum and the fifth bits, in the types that have them.
template <TensorType Type>
Ints quants_of(const std::byte* block, int at) {
  if constexpr (Type == kQ8_0) return sign_extended(widen_bytes(block + 2 + at));
  constexpr int kNibbles = traits(Type).block_bytes - 16;
  Words quants = (widen_bytes(block + kNibbles + at % 16) >> (at / 16 * 4)) & 0xf;
  if constexpr (Type == kIQ4_NL) return sign_extended(look_up_bytes(load_table(&kIq4Values), quants));
  if constexpr (Type == kQ5_0 || Type == kQ5_1) {
    quants |= ((Words(broadcast(load<int32_t>(block + kNibbles - 4))) >> Words(lane_numbers() + at)) & 1) << 4;
  }
  return Ints(quants) - (Type == kQ4_0 ? 8 : Type == kQ5_0 ? 16 : 0);
}

template <TensorType Type>
void decode_blocks(const std::byte* block, int count, int width, FloatRows result) {
  constexpr TypeTraits kType = traits(Type);
  for (int row = 0; row < count; ++row) {
    for (int column = 0; column < width; column += kType.block_values, block += kType.block_bytes) {
      const auto head = Words(broadcast(load<int32_t>(block)));
      const Floats scale = low_f16(head);
#pragma GCC unroll 4
      for (int at = 0; at < kType.block_values; at += kLanes) {
        const Floats scaled = scale * to_floats(quants_of<Type>(block, at));
        store(result[row] + column + at, kType.has_mins ? scaled + low_f16(head >> 16) : scaled);
      }
    }
  }
}

void decode_halves(const std::byte* halves, int count, int width, FloatRows result) {
  for (int row = 0; row < count; ++row) {
    for (int at = 0; at < width; at += kLanes, halves += 2 * kLanes) store(result[row] + at, load_f16(halves));
  }
}

}  // namespace

void decode_rows(TensorType type, const std::byte* rows, int count, int width, FloatRows result) {
  switch (type) {
    case kQ8_0:
      return decode_blocks<kQ8_0>(rows, count, width, result);
    case kQ4_0:
      return decode_blocks<kQ4_0>(rows, count, width, result);
    case kQ4_1:
      return decode_blocks<kQ4_1>(rows, count, width, result);
    case kQ5_0:
      return decode_blocks<kQ5_0>(rows, count, width, result);
    case kQ5_1:
      return decode_blocks<kQ5_1>(rows, count, width, result);
    case kIQ4_NL:
      return decode_blocks<kIQ4_NL>(rows, count, width, result);
    case kF16:
      if (width % kLanes == 0) return decode_halves(rows, count, width, result);
      [[fallthrough]];
    default:
      for (int row = 0; row < count; ++row) {
        dequantize(type, rows + row * row_bytes(type, width), {result[row], static_cast<size_t>(width)});
      }
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
