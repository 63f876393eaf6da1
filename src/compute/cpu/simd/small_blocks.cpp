// Decoders of the types with a float scale for every 16 or 32 values.
#include "compute/cpu/simd/block_product.h"
#include "formats/codebooks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

using enum TensorType;

struct Q8_0 : TileBlock<kQ8_0, 8> {
  Words quants(Index /*group*/, Index index) const { return from_signed(word(index)); }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

struct Q4_0 : TileBlock<kQ4_0, 4, 8> {
  Words quants(Index /*group*/, Index index) const { return nibbles(0, index); }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

// Words: scale and minimum; nibbles.
struct Q4_1 : TileBlock<kQ4_1, 4> {
  Words quants(Index /*group*/, Index index) const { return nibbles(1, index); }
  Floats scale(Index /*span*/) const { return low_f16(word(0)); }
  Floats min_scale() const { return -low_f16(word(0) >> 16); }
};

Words fifth_bits(Words bits, Index index) { return bits_as_bytes(bits, index) & 0x10101010U; }

// Words: fifth bits; nibbles.
struct Q5_0 : TileBlock<kQ5_0, 5, 16> {
  Words quants(Index /*group*/, Index index) const { return nibbles(1, index) | fifth_bits(word(0), index); }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

// Words: scale and minimum; fifth bits; nibbles.
struct Q5_1 : TileBlock<kQ5_1, 5> {
  Words quants(Index /*group*/, Index index) const { return nibbles(2, index) | fifth_bits(word(1), index); }
  Floats scale(Index /*span*/) const { return low_f16(word(0)); }
  Floats min_scale() const { return -low_f16(word(0) >> 16); }
};

struct Iq4Nl : TileBlock<kIQ4_NL, 8> {
  Words quants(Index /*group*/, Index index) const {
    return look_up_bytes(from_signed(load_table(&kIq4Values)), nibbles(0, index));
  }
  Floats scale(Index /*span*/) const { return load_f16(loose()); }
};

// Doubled, the 4-bit floats are integers from -12 to 12.
constexpr int kFp4Offset = 16;
Words fp4_quants(Words nibbles) { return look_up_bytes(Words(Bytes(load_table(&kFp4Values)) + kFp4Offset), nibbles); }

struct Mxfp4 : TileBlock<kMXFP4, 5, kFp4Offset> {
  Words quants(Index /*group*/, Index index) const { return fp4_quants(nibbles(0, index)); }
  // 2^(exponent - 128), of which the two smallest are subnormal.
  Floats scale(Index /*span*/) const {
    const Words exponent = widen_bytes(loose());
    return Floats(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
  }
};

// Words: four scales of 4 exponent and 3 fraction bits; then two words of nibbles for each.
struct Nvfp4 : TileBlock<kNVFP4, 5, kFp4Offset> {
  Words quants(Index group, Index index) const {
    return fp4_quants((word(1 + 2 * group + index % 2) >> (index / 2 * 4)) & 0x0f0f0f0fU);
  }
  Floats scale(Index span) const {
    const Words code = field<8>(0, span);
    const Words magnitude = code & 0x7f;
    const Floats half =
        magnitude < 8 ? to_floats(Ints(magnitude)) * 0x1p-10F : Floats((magnitude << 20) + (119U << 23));
    return code == 0x7f ? Floats{} : half;
  }
};

}  // namespace

const BlockKernels* small_block_kernels(TensorType type) {
  switch (type) {
    case kQ8_0:
      return &kKernelsOf<Q8_0, TileKernels::kFewTokens>;
    case kQ4_0:
      return &kKernelsOf<Q4_0, TileKernels::kFewTokens>;
    case kQ4_1:
      return &kKernelsOf<Q4_1>;
    case kQ5_0:
      return &kKernelsOf<Q5_0, TileKernels::kFewTokens>;
    case kQ5_1:
      return &kKernelsOf<Q5_1>;
    case kIQ4_NL:
      return &kKernelsOf<Iq4Nl>;
    case kMXFP4:
      return &kKernelsOf<Mxfp4, TileKernels::kFewTokens>;
    case kNVFP4:
      return &kKernelsOf<Nvfp4>;
    default:
      return nullptr;
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
