// Decoders of the types with blocks of 256 values whose quants are bit fields.
#include "compute/cpu/simd/block_product.h"
#include "formats/codebooks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

using enum TensorType;

// 2-bit quants lie in two runs of 32 bytes, each of which holds 128 values: 32 in its lowest bits, and so on.
constexpr Index two_bit_word(Index group16, Index index) { return group16 / 8 * 8 + group16 % 2 * 4 + index; }
constexpr Index two_bit_shift(Index group16) { return group16 % 8 / 2 * 2; }

// Words: 0 sub-scales and sub-mins, a nibble each; 4 quants; 20 scale and min scale.
struct Q2K : TileBlock<kQ2_K, 2> {
  Words quants(Index group, Index index) const {
    return byte_bits<2, 0>(word(4 + two_bit_word(group, index)), two_bit_shift(group));
  }
  Ints sub_scale(Index group) const { return Ints(field<4>(0, 2 * group)); }
  Ints min_pair(Index pair) const { return Ints(field<4>(0, 4 * pair + 1) | field<4>(0, 4 * pair + 3) << 16); }
  Floats scale(Index /*span*/) const { return low_f16(word(20)); }
  Floats min_scale() const { return low_f16(word(20) >> 16); }
};

// Words: 0 third bits; 8 low bits; 24 low nibbles of the sub-scales; 26 their high bits.
struct Q3K : TileBlock<kQ3_K, 3, 4> {
  Words quants(Index group, Index index) const {
    return byte_bits<2, 0>(word(8 + two_bit_word(group, index)), two_bit_shift(group)) |
           byte_bits<1, 2>(word(group % 2 * 4 + index), group / 2);
  }
  Ints sub_scale(Index group) const {
    return Ints(field<4>(24, group % 8 * 2 + group / 8) | field<2>(26, group % 4 * 4 + group / 4) << 4) - 32;
  }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

// Words: 0 scale and min scale; 1 to 3 eight sub-scales and sub-mins of 6 bits.
template <TensorType Type, int Bits>
struct SixBitScales : TileBlock<Type, Bits> {
  Ints sub_scale(Index group) const { return Ints((four_of(0, group / 4) >> (group % 4 * 8)) & 0xff); }
  Ints min_pair(Index pair) const {
    const Words two = four_of(1, pair / 2) >> (pair % 2 * 16);
    return Ints((two & 0xff) | ((two << 8) & 0xff0000));
  }
  Floats scale(Index /*span*/) const { return low_f16(this->word(0)); }
  Floats min_scale() const { return low_f16(this->word(0) >> 16); }

 private:
  // The first four lie in the low bits of a word; the others take that word's top bits and nibbles of word 3.
  Words four_of(Index mins, Index half) const {
    const Words own = this->word(1 + mins);
    return half == 0 ? own & 0x3f3f3f3fU : byte_bits<4, 0>(this->word(3), 4 * mins) | byte_bits<2, 4>(own, 6);
  }
};

// Words: 4 nibbles, two groups to a run of 32 bytes.
struct Q4K : SixBitScales<kQ4_K, 4> {
  Words quants(Index group, Index index) const {
    return byte_bits<4, 0>(word(4 + group / 2 * 8 + index), group % 2 * 4);
  }
};

// Words: 4 fifth bits; 12 nibbles.
struct Q5K : SixBitScales<kQ5_K, 5> {
  Words quants(Index group, Index index) const {
    return byte_bits<4, 0>(word(12 + group / 2 * 8 + index), group % 2 * 4) | byte_bits<1, 4>(word(4 + index), group);
  }
};

// Words: 0 nibbles, 128 values to a run of 64 bytes; 32 high bits; 48 signed sub-scales.
struct Q6K : TileBlock<kQ6_K, 6, 32> {
  Words quants(Index group, Index index) const {
    return byte_bits<4, 0>(word(group / 8 * 16 + group % 4 * 4 + index), group % 8 / 4 * 4) |
           byte_bits<2, 4>(word(32 + two_bit_word(group, index)), two_bit_shift(group));
  }
  Ints sub_scale(Index group) const { return Ints(word(48 + group / 4) << (24 - group % 4 * 8)) >> 24; }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

// Words: 0 scale and the sub-scales' high bits; 1 their low nibbles; 2 nibbles.
struct Iq4Xs : TileBlock<kIQ4_XS, 8> {
  Words quants(Index group, Index index) const {
    return look_up_bytes(from_signed(load_table(&kIq4Values)), nibbles(2 + 4 * group, index));
  }
  Ints sub_scale(Index group) const { return Ints(field<4>(1, group) | field<2>(0, 8 + group) << 4) - 32; }
  Floats scale(Index /*span*/) const { return low_f16(word(0)); }
};

template <TensorType Type>
struct Ternary : TileBlock<Type, 2, 1> {
  Ints sub_scale(Index /*group*/) const { return broadcast(1); }
  Floats scale(Index /*span*/) const { return load_f16(this->loose()); }
};

// Each byte is a base-3 fraction. Runs of 32 and 16 bytes give five digits each, and a last word gives four.
struct Tq1 : Ternary<kTQ1_0> {
  Words quants(Index group, Index index) const {
    const Index at = 8 * group + index;
    if (at < 40) return digits(word(at % 8), at / 8);
    return at < 60 ? digits(word(8 + at % 4), (at - 40) / 4) : digits(word(12), at - 60);
  }

 private:
  static Words digits(Words bytes, Index place) {
    using SignedBytes = int8_t __attribute__((vector_size(sizeof(Bytes))));
    constexpr uint16_t kPowers[] = {1, 3, 9, 27, 81};
    // No instruction multiplies bytes, and comparisons are signed. An odd factor keeps the flipped top bit.
    const auto pairs = Halves(bytes ^ 0x80808080U);
    auto power = Ints(Halves{} + kPowers[place]);
    if (place > 0) pin(power);  // GCC would shift and add in place of one multiplication
    const auto rest = SignedBytes(((pairs * Halves(power)) & 0x00ff) | ((pairs & 0xff00) * Halves(power)));
    return Words(-(rest > 85 - 128) - (rest > 170 - 128));
  }
};

struct Tq2 : Ternary<kTQ2_0> {
  Words quants(Index group, Index index) const { return byte_bits<2, 0>(word(group / 4 * 8 + index), group % 4 * 2); }
};

}  // namespace

const BlockKernels* super_block_kernels(TensorType type) {
  switch (type) {
    case kQ2_K:
      return &kKernelsOf<Q2K>;
    case kQ3_K:
      return &kKernelsOf<Q3K>;
    case kQ4_K:
      return &kKernelsOf<Q4K, TileKernels::kFewTokens>;
    case kQ5_K:
      return &kKernelsOf<Q5K, TileKernels::kFewTokens>;
    case kQ6_K:
      return &kKernelsOf<Q6K, TileKernels::kFewTokens>;
    case kIQ4_XS:
      return &kKernelsOf<Iq4Xs, TileKernels::kFewTokens>;
    case kTQ1_0:
      return &kKernelsOf<Tq1>;
    case kTQ2_0:
      return &kKernelsOf<Tq2>;
    default:
      return nullptr;
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
