// Decoders of the types that store indices into a grid of four or eight values.
#include "compute/cpu/simd/block_product.h"
#include "formats/codebooks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

using enum TensorType;

// Word `index` of a group comes from this half of an entry of eight values.
Words half_entry(const void* grid, Words entry, int index) { return gather(grid, entry * 2 + index % 2); }

// Negates the magnitudes whose bit in `signs` is set. None is zero, so adding one carries into no other byte.
Words with_signs(Words magnitudes, Words signs) {
  const Words negative = spread_bits(signs);
  return from_signed((magnitudes ^ (negative * 0xff)) + negative);
}

// The nibble for word `index` of eight signs, of which seven are stored and the last makes the minus signs even.
Words even_signs(Words seven, int index) {
  if (index % 2 == 0) return seven & 0xf;
  Words parity = seven ^ seven >> 4;
  parity ^= parity >> 2;
  return seven >> 4 | ((parity ^ parity >> 1) & 1) << 3;
}

Ints odd_scale(Words code) { return Ints(2 * code + 1); }

// Two words to a group: four entries; four times seven signs, and the sub-scale.
struct Iq2Xxs : TileBlock<kIQ2_XXS, 8> {
  Words quants(int group, int index) const {
    return with_signs(half_entry(&kIq2XxsGrid, field<8>(2 * group, index / 2), index),
                      even_signs(field<7>(2 * group + 1, index / 2), index));
  }
  Ints sub_scale(int group) const { return odd_scale(word(2 * group + 1) >> 28); }
  Floats scale(int /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 entries of 9 bits with 7 signs; 16 sub-scales.
struct Iq2Xs : TileBlock<kIQ2_XS, 8> {
  Words quants(int group, int index) const {
    const Words code = field<16>(group, index / 2);
    return with_signs(half_entry(&kIq2XsGrid, code & 511, index), even_signs(code >> 9, index));
  }
  Ints sub_scale(int group) const { return odd_scale(field<4>(16, group)); }
  Floats scale(int /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 low bytes of the entries; 8 signs; 16 the entries' high bits; 18 sub-scales.
struct Iq2S : TileBlock<kIQ2_S, 8> {
  Words quants(int group, int index) const {
    const int entry = 2 * group + index / 2;
    return with_signs(half_entry(&kIq2SGrid, field<8>(0, entry) | field<2>(16, entry) << 8, index),
                      field<4>(8, 4 * group + index));
  }
  Ints sub_scale(int group) const { return odd_scale(field<4>(18, group)); }
  Floats scale(int /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 entries of four values; 16 for each group, four times seven signs and the sub-scale.
struct Iq3Xxs : TileBlock<kIQ3_XXS, 8> {
  Words quants(int group, int index) const {
    return with_signs(gather(&kIq3XxsGrid, field<8>(2 * group, index)),
                      even_signs(field<7>(16 + group, index / 2), index));
  }
  Ints sub_scale(int group) const { return odd_scale(word(16 + group) >> 28); }
  Floats scale(int /*span*/) const { return load_f16(loose()) * 0.25F; }
};

// Words: 0 low bytes of the entries; 16 their high bits; 18 signs; 26 sub-scales.
struct Iq3S : TileBlock<kIQ3_S, 8> {
  Words quants(int group, int index) const {
    const Words entry = field<8>(2 * group, index) | field<1>(16, 8 * group + index) << 8;
    return with_signs(gather(&kIq3SGrid, entry), field<4>(18 + group, index));
  }
  Ints sub_scale(int group) const { return odd_scale(field<4>(26, group)); }
  Floats scale(int /*span*/) const { return load_f16(loose()); }
};

// 8 * grid + 1, or - 1 where `minus` is 1; raised by 16.
constexpr int kIq1Offset = 16;
Words iq1_quants(Words entry, Words minus, int index) {
  const auto raised = Words(Bytes(half_entry(&kIq1Grid, entry, index)) + 1);
  return (raised << 3) + (0x09090909U - minus * 0x02020202U);
}

// Words: 0 low bytes of the entries; 8 for each group, 16 bits: the entries' high bits, the sub-scale and the sign.
struct Iq1S : TileBlock<kIQ1_S, 5, kIq1Offset> {
  Words quants(int group, int index) const {
    const Words rest = field<16>(8, group);
    return iq1_quants(field<8>(group, index / 2) | ((rest >> (index / 2 * 3)) & 7) << 8, rest >> 15, index);
  }
  Ints sub_scale(int group) const { return odd_scale((field<16>(8, group) >> 12) & 7); }
  Floats scale(int /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 low bytes of the entries; 8 a nibble each, of high bits and sign; 12 four times 16 bits: four sub-scales,
// and a nibble of the scale.
struct Iq1M : TileBlock<kIQ1_M, 5, kIq1Offset> {
  Words quants(int group, int index) const {
    const int entry = 2 * group + index / 2;
    const Words rest = field<4>(8, entry);
    return iq1_quants(field<8>(0, entry) | (rest & 7) << 8, rest >> 3, index);
  }
  Ints sub_scale(int group) const { return odd_scale((field<16>(12, group / 4) >> (group % 4 * 3)) & 7); }
  Floats scale(int /*span*/) const {
    return low_f16(field<4>(12, 3) | field<4>(12, 7) << 4 | field<4>(12, 11) << 8 | field<4>(12, 15) << 12) * 0.125F;
  }
};

}  // namespace

const BlockKernels* codebook_kernels(TensorType type) {
  switch (type) {
    case kIQ1_S:
      return &kKernelsOf<Iq1S>;
    case kIQ1_M:
      return &kKernelsOf<Iq1M>;
    case kIQ2_XXS:
      return &kKernelsOf<Iq2Xxs>;
    case kIQ2_XS:
      return &kKernelsOf<Iq2Xs>;
    case kIQ2_S:
      return &kKernelsOf<Iq2S>;
    case kIQ3_XXS:
      return &kKernelsOf<Iq3Xxs>;
    case kIQ3_S:
      return &kKernelsOf<Iq3S>;
    default:
      return nullptr;
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
