// Decoders of the types that store indices into a grid of four or eight values.
#include "compute/cpu/nibble_grids.h"
#include "compute/cpu/simd/block_product.h"
#include "formats/codebooks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

using enum TensorType;

// Signed quants are raised by these, so that no set needs to move their signs.
constexpr int kWideOffset = 64;
constexpr int kNarrowOffset = 16;

// Sets the top bit of each byte of seven signs, so that its minus signs are even.
Words with_eighth_signs(Words sevens) {
  static constexpr uint8_t kOdd[16] = {0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0};
  return sevens | look_up_bytes(load_table(kOdd), (sevens ^ sevens >> 4) & 0x0f0f0f0fU);
}

// All 32 signs, from four times seven in the low bits of a word.
Words signs_of_sevens(Words packed) {
  const Words pairs = (packed & 0x3fffU) | ((packed << 2) & 0x3fff0000U);
  return with_eighth_signs(pairs + (pairs & 0x3f803f80U));
}

// The words of a group are asked for in order, and share what the first of them works out.
template <TensorType Type, int Bits, int Offset>
class GridBlock : public TileBlock<Type, Bits, Offset> {
 public:
  static constexpr int kUnrolled = 32 / TileBlock<Type, Bits, Offset>::kShape.group;

 protected:
  // Word `index` of a group in the low nibbles. An entry of eight values serves two words.
  template <class Entry>
  Words half_entry(const void* grid, const std::byte* entries, Index index) {
    if (index % 2 == 0) values_ = gather<Entry>(grid, entries);
    return values_ >> (index % 2 * 4);
  }
  Words negatives(Words signs, Index index) {
    if (index == 0) signs_ = signs;
    return bits_as_bytes(signs_, index);
  }

 private:
  Words values_{};
  Words signs_{};
};

// For types whose entries are not whole bytes. Self::entry() puts a block's together first: one at a time, each gather
// would wait for its entries to pass through memory.
template <class Self, int Count, class Base>
class WideEntries : public Base {
 public:
  void seek(const std::byte* tile, Index vector, Index block) {
    Base::seek(tile, vector, block);
    for_groups<16, Count>([&](Index index) { entries_[index] = static_cast<Self*>(this)->entry(index); });
  }

 protected:
  const std::byte* entries(Index index) const { return reinterpret_cast<const std::byte*>(entries_ + index); }
  Words half_entry(const void* grid, Index group, Index index) {
    return Base::template half_entry<uint32_t>(grid, entries(group * (Base::kShape.group / 8) + index / 2), index);
  }

 private:
  friend Self;
  WideEntries() = default;

  Words entries_[Count];
};

// `negative` flips a nibble to the far end of the table.
Words iq2_quants(Words nibbles, Words negative) {
  constexpr auto kLevel = [](int sign, int level) -> uint8_t { return kWideOffset + sign * kIq2Magnitudes[level]; };
  static constexpr uint8_t kLevels[16] = {kLevel(1, 0),  kLevel(1, 1),  kLevel(1, 2), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                          kLevel(-1, 2), kLevel(-1, 1), kLevel(-1, 0)};
  return look_up_bytes(load_table(kLevels), (nibbles ^ negative) & 0x0f0f0f0fU);
}

template <uint8_t Offset>
Words iq3_quants(Words magnitudes, Words negative) {
  return Words(Bytes(magnitudes ^ negative) + (Offset - Bytes(negative)));
}

Ints odd_scale(Words code) { return Ints(2 * code + 1); }

// Two words to a group: four entries; four times seven signs, and the sub-scale.
struct Iq2Xxs : GridBlock<kIQ2_XXS, 7, kWideOffset> {
  Words quants(Index group, Index index) {
    return iq2_quants(half_entry<uint8_t>(&kIq2XxsNibbles, place(2 * group) + index / 2, index),
                      negatives(signs_of_sevens(word(2 * group + 1)), index));
  }
  Ints sub_scale(Index group) const { return odd_scale(word(2 * group + 1) >> 28); }
  Floats scale(Index /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 entries of 9 bits with 7 signs; 16 sub-scales.
struct Iq2Xs : WideEntries<Iq2Xs, 32, GridBlock<kIQ2_XS, 7, kWideOffset>> {
  Words entry(Index index) const { return field<16>(0, index) & 511; }
  Words quants(Index group, Index index) {
    const Words signs = with_eighth_signs((word(group) >> 9) & 0x007f007fU);
    return iq2_quants(half_entry(&kIq2XsNibbles, group, index), negatives(signs, index / 2 * 4 + index % 2));
  }
  Ints sub_scale(Index group) const { return odd_scale(field<4>(16, group)); }
  Floats scale(Index /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 low bytes of the entries; 8 signs; 16 the entries' high bits; 18 sub-scales.
struct Iq2S : WideEntries<Iq2S, 32, GridBlock<kIQ2_S, 7, kWideOffset>> {
  Words entry(Index index) const { return field<8>(0, index) | field<2>(16, index) << 8; }
  Words quants(Index group, Index index) {
    return iq2_quants(half_entry(&kIq2SNibbles, group, index),
                      bits_as_bytes(word(8 + group / 2), group % 2 * 4 + index));
  }
  Ints sub_scale(Index group) const { return odd_scale(field<4>(18, group)); }
  Floats scale(Index /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 entries of four values; 16 for each group, four times seven signs and the sub-scale.
struct Iq3Xxs : GridBlock<kIQ3_XXS, 7, kWideOffset> {
  Words quants(Index group, Index index) {
    return iq3_quants<kWideOffset>(gather<uint8_t>(&kIq3XxsGrid, place(2 * group + index / 4) + index % 4),
                                   negatives(signs_of_sevens(word(16 + group)), index));
  }
  Ints sub_scale(Index group) const { return odd_scale(word(16 + group) >> 28); }
  Floats scale(Index /*span*/) const { return load_f16(loose()) * 0.25F; }
};

// Words: 0 low bytes of the entries; 16 their high bits; 18 signs; 26 sub-scales.
struct Iq3S : WideEntries<Iq3S, 64, GridBlock<kIQ3_S, 5, kNarrowOffset>> {
  Words entry(Index index) const { return field<8>(0, index) | field<1>(16, index) << 8; }
  Words quants(Index group, Index index) const {
    return iq3_quants<kNarrowOffset>(gather<uint32_t>(&kIq3SGrid, entries(8 * group + index)),
                                     bits_as_bytes(word(18 + group), index));
  }
  Ints sub_scale(Index group) const { return odd_scale(field<4>(26, group)); }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

// 8 * grid + 1, or - 1 where the top bit of `minus` is set.
Words iq1_quants(Words nibbles, Words minus) {
  const Words shift = Words(Ints(minus) >> 31) & 0x02020202U;
  return byte_bits<2, 3>(nibbles, 0) + ((kNarrowOffset - 7) * 0x01010101U - shift);
}

// Words: 0 low bytes of the entries; 8 for each group, 16 bits: the entries' high bits, the sub-scale and the sign.
struct Iq1S : WideEntries<Iq1S, 32, GridBlock<kIQ1_S, 5, kNarrowOffset>> {
  Words entry(Index index) const {
    return field<8>(0, index) | ((word(8 + index / 8) >> (index / 4 % 2 * 16 + index % 4 * 3)) & 7) << 8;
  }
  Words quants(Index group, Index index) {
    return iq1_quants(half_entry(&kIq1Nibbles, group, index), field<16>(8, group) << 16);
  }
  Ints sub_scale(Index group) const { return odd_scale((field<16>(8, group) >> 12) & 7); }
  Floats scale(Index /*span*/) const { return load_f16(loose()) * 0.125F; }
};

// Words: 0 low bytes of the entries; 8 a nibble each, of high bits and sign; 12 four times 16 bits: four sub-scales,
// and a nibble of the scale.
struct Iq1M : WideEntries<Iq1M, 32, GridBlock<kIQ1_M, 5, kNarrowOffset>> {
  Words entry(Index index) const { return field<8>(0, index) | (field<4>(8, index) & 7) << 8; }
  Words quants(Index group, Index index) {
    return iq1_quants(half_entry(&kIq1Nibbles, group, index), field<8>(8, group) << (28 - index / 2 * 4));
  }
  Ints sub_scale(Index group) const { return odd_scale((field<16>(12, group / 4) >> (group % 4 * 3)) & 7); }
  Floats scale(Index /*span*/) const {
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
