// Blocks to integers and floats. Each function's comment lists its block's fields, with their sizes in bytes; `d` and
// `m` are 16-bit floats.
#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>

#include "base/bytes.h"
#include "base/float16.h"
#include "formats/blocks.h"
#include "formats/codebooks.h"

namespace khipu {
namespace {

using Bytes = const uint8_t*;

float half_at(Bytes bytes) { return f16_to_float(load_unaligned<uint16_t>(bytes)); }

// Field `index` of a run of `Bits`-bit fields, packed from the lowest bit up.
template <int Bits>
int field(Bytes bytes, int index) {
  return (bytes[index * Bits / 8] >> (index * Bits % 8)) & ((1 << Bits) - 1);
}

// Field `index` of the layout that suits vector code: each run of `Run` bytes holds `Run` fields in its lowest bits,
// the next `Run` fields above those, and so on.
template <int Bits, int Run>
int striped(Bytes bytes, int index) {
  constexpr int kLayers = 8 / Bits;
  const int stripe = index / Run;
  return (bytes[stripe / kLayers * Run + index % Run] >> (stripe % kLayers * Bits)) & ((1 << Bits) - 1);
}

template <int Count, class Item, size_t Size, class Make>
void fill(std::array<Item, Size>& items, const Make& make) {
  for (int i = 0; i < Count; ++i) items[i] = static_cast<Item>(make(i));
}

// d 2, m 2 (if Offset), fifth bits 4 (if Bits is 5), nibbles 16.
template <int Bits, bool Offset>
void unpack_small(Bytes block, IntegerBlock& out) {
  Bytes high = block + (Offset ? 4 : 2);
  Bytes low = high + (Bits == 5 ? 4 : 0);
  out.scales[0] = half_at(block);
  if (Offset) {
    out.min_scale = -half_at(block + 2);
    out.sub_mins[0] = 1;
  }
  fill<32>(out.quants, [&](int i) {
    return striped<4, 16>(low, i) + (Bits == 5 ? 16 * field<1>(high, i) : 0) - (Offset ? 0 : 1 << (Bits - 1));
  });
}

// d 2, quants 32.
void unpack_q8_0(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block);
  std::memcpy(out.quants.data(), block + 2, 32);
}

// d 2, nibbles 16.
void unpack_iq4_nl(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block);
  fill<32>(out.quants, [&](int i) { return kIq4Values[striped<4, 16>(block + 2, i)]; });
}

// Exponent 1 (E8M0), nibbles 16.
void unpack_mxfp4(Bytes block, IntegerBlock& out) {
  out.scales[0] = std::ldexp(1.0F, block[0] - 128);
  fill<32>(out.quants, [&](int i) { return kFp4Values[striped<4, 16>(block + 1, i)]; });
}

// Scales 4 (unsigned E4M3, whose NaN counts as zero), nibbles 32.
void unpack_nvfp4(Bytes block, IntegerBlock& out) {
  fill<4>(out.scales, [&](int span) {
    const int exponent = (block[span] >> 3) & 15;
    const int significand = (block[span] & 7) + (exponent == 0 ? 0 : 8);
    return block[span] == 0x7f ? 0.0F : std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11);
  });
  fill<64>(out.quants, [&](int i) { return kFp4Values[striped<4, 8>(block + 4, i)]; });
}

// Sub-scale and sub-min nibbles 16, quants 64, d 2, m 2.
void unpack_q2_k(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block + 80);
  out.min_scale = half_at(block + 82);
  fill<16>(out.sub_scales, [&](int group) { return block[group] & 15; });
  fill<16>(out.sub_mins, [&](int group) { return block[group] >> 4; });
  fill<256>(out.quants, [&](int i) { return striped<2, 32>(block + 16, i); });
}

// Third bits 32, low bits 64, sub-scales' nibbles 8 and high bits 4, d 2.
void unpack_q3_k(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block + 108);
  fill<16>(out.sub_scales,
           [&](int group) { return striped<4, 8>(block + 96, group) + 16 * striped<2, 4>(block + 104, group) - 32; });
  fill<256>(out.quants, [&](int i) { return striped<2, 32>(block + 32, i) + 4 * striped<1, 32>(block, i) - 4; });
}

// d 2, m 2, sub-scales and sub-mins 12, fifth bits 32 (if Bits is 5), nibbles 128.
template <int Bits>
void unpack_q45_k(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block);
  out.min_scale = half_at(block + 2);
  // Groups 0 to 3 have a byte each. Groups 4 to 7 borrow those bytes' top two bits.
  for (int group = 0; group < 4; ++group) {
    const int scale = block[4 + group];
    const int min = block[8 + group];
    const int nibbles = block[12 + group];
    out.sub_scales[group] = scale & 63;
    out.sub_mins[group] = min & 63;
    out.sub_scales[group + 4] = (nibbles & 15) + 16 * (scale >> 6);
    out.sub_mins[group + 4] = (nibbles >> 4) + 16 * (min >> 6);
  }
  Bytes low = block + (Bits == 5 ? 48 : 16);
  fill<256>(out.quants,
            [&](int i) { return striped<4, 32>(low, i) + (Bits == 5 ? 16 * striped<1, 32>(block + 16, i) : 0); });
}

// Nibbles 128, high bits 64, signed sub-scales 16, d 2.
void unpack_q6_k(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block + 208);
  fill<16>(out.sub_scales, [&](int group) { return static_cast<int>(static_cast<int8_t>(block[192 + group])); });
  fill<256>(out.quants, [&](int i) { return striped<4, 64>(block, i) + 16 * striped<2, 32>(block + 128, i) - 32; });
}

// d 2, sub-scales' high bits 2 and nibbles 4, nibbles 128.
void unpack_iq4_xs(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block);
  fill<8>(out.sub_scales, [&](int group) { return field<4>(block + 4, group) + 16 * field<2>(block + 2, group) - 32; });
  fill<256>(out.quants, [&](int i) { return kIq4Values[striped<4, 16>(block + 8, i)]; });
}

// The codebook types come in octets: runs of 8 values.

void set_iq1_octet(IntegerBlock& out, int octet, int entry, bool shifted_down) {
  for (int i = 0; i < 8; ++i) {
    out.quants[8 * octet + i] = 8 * static_cast<int8_t>(kIq1Grid[entry] >> (8 * i)) + (shifted_down ? -1 : 1);
  }
}

// d 2, entries' low bytes 32, then 2 per group: four entries' high 3 bits, a sub-scale of 3, the shift's sign.
void unpack_iq1_s(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block) / 8;
  for (int octet = 0; octet < 32; ++octet) {
    const int word = load_unaligned<uint16_t>(block + 34 + octet / 4 * 2);
    out.sub_scales[octet / 4] = 2 * ((word >> 12) & 7) + 1;
    set_iq1_octet(out, octet, block[2 + octet] + 256 * ((word >> (octet % 4 * 3)) & 7), word >> 15);
  }
}

// Entries' low bytes 32, nibbles 16 (an entry's high 3 bits and the shift's sign), then four words that each hold four
// 3-bit sub-scales and a nibble of d.
void unpack_iq1_m(Bytes block, IntegerBlock& out) {
  const auto words = load_unaligned<std::array<uint16_t, 4>>(block + 48);
  uint16_t scale = 0;
  for (int word = 0; word < 4; ++word) scale |= (words[word] >> 12) << (4 * word);
  out.scales[0] = f16_to_float(scale) / 8;
  fill<16>(out.sub_scales, [&](int group) { return 2 * ((words[group / 4] >> (group % 4 * 3)) & 7) + 1; });
  for (int octet = 0; octet < 32; ++octet) {
    const int nibble = field<4>(block + 32, octet);
    set_iq1_octet(out, octet, block[octet] + 256 * (nibble & 7), nibble >> 3);
  }
}

void set_signed_octet(IntegerBlock& out, int octet, uint64_t magnitudes, unsigned signs) {
  for (int i = 0; i < 8; ++i) {
    const int magnitude = static_cast<uint8_t>(magnitudes >> (8 * i));
    out.quants[8 * octet + i] = (signs >> i) & 1 ? -magnitude : magnitude;
  }
}

// Seven signs are stored, and the eighth makes the count of minuses even.
unsigned with_parity(uint32_t signs) { return (signs & 127) | (std::popcount(signs & 127) & 1) << 7; }

// The XXS types have a word per group: 7 signs for each of four octets, and a sub-scale of 4 bits.
void set_xxs_octet(IntegerBlock& out, int octet, uint64_t magnitudes, Bytes group_word) {
  const auto word = load_unaligned<uint32_t>(group_word);
  out.sub_scales[octet / 4] = 2 * (word >> 28) + 1;
  set_signed_octet(out, octet, magnitudes, with_parity(word >> (octet % 4 * 7)));
}

// d 2, then per group: entries 4, word 4.
void unpack_iq2_xxs(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block) / 8;
  for (int octet = 0; octet < 32; ++octet) {
    Bytes group = block + 2 + octet / 4 * 8;
    set_xxs_octet(out, octet, kIq2XxsGrid[group[octet % 4]], group + 4);
  }
}

// d 2, words 64 (an entry of 9 bits and 7 signs), sub-scales 8.
void unpack_iq2_xs(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block) / 8;
  fill<16>(out.sub_scales, [&](int group) { return 2 * field<4>(block + 66, group) + 1; });
  for (int octet = 0; octet < 32; ++octet) {
    const auto word = load_unaligned<uint16_t>(block + 2 + 2 * octet);
    set_signed_octet(out, octet, kIq2XsGrid[word & 511], with_parity(word >> 9));
  }
}

// d 2, entries' low bytes 32, signs 32, entries' high bits 8, sub-scales 8.
void unpack_iq2_s(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block) / 8;
  fill<16>(out.sub_scales, [&](int group) { return 2 * field<4>(block + 74, group) + 1; });
  for (int octet = 0; octet < 32; ++octet) {
    set_signed_octet(out, octet, kIq2SGrid[block[2 + octet] + 256 * field<2>(block + 66, octet)], block[34 + octet]);
  }
}

// d 2, entries 64, words 32.
void unpack_iq3_xxs(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block) / 4;
  const auto entry = [&](int index) -> uint64_t { return kIq3XxsGrid[block[2 + index]]; };
  for (int octet = 0; octet < 32; ++octet) {
    set_xxs_octet(out, octet, entry(2 * octet) | entry(2 * octet + 1) << 32, block + 66 + octet / 4 * 4);
  }
}

// d 2, entries' low bytes 64 and high bits 8, signs 32, sub-scales 4.
void unpack_iq3_s(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block);
  fill<8>(out.sub_scales, [&](int group) { return 2 * field<4>(block + 106, group) + 1; });
  const auto entry = [&](int index) -> uint64_t {
    return kIq3SGrid[block[2 + index] + 256 * field<1>(block + 66, index)];
  };
  for (int octet = 0; octet < 32; ++octet) {
    set_signed_octet(out, octet, entry(2 * octet) | entry(2 * octet + 1) << 32, block[74 + octet]);
  }
}

// Stripes of 32 and 16 bytes with five digits each, one of 4 bytes with four, d 2. A byte is a fraction of 256, and
// its digits in base 3 are the quants.
void unpack_tq1_0(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block + 52);
  int8_t* quant = out.quants.data();
  for (const int run : {32, 16, 4}) {
    for (int power = 1; power <= (run == 4 ? 27 : 81); power *= 3) {
      for (int i = 0; i < run; ++i) *quant++ = static_cast<uint8_t>(block[i] * power) * 3 / 256 - 1;
    }
    block += run;
  }
}

// Quants 64, d 2.
void unpack_tq2_0(Bytes block, IntegerBlock& out) {
  out.scales[0] = half_at(block + 64);
  fill<256>(out.quants, [&](int i) { return striped<2, 32>(block, i) - 1; });
}

template <float (*Widen)(uint16_t)>
void widen(const std::byte* halves, std::span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = Widen(load_unaligned<uint16_t>(halves + 2 * i));
}

}  // namespace

void unpack_block(TensorType type, const std::byte* block, IntegerBlock& unpacked) {
  const auto* bytes = reinterpret_cast<Bytes>(block);
  const TypeTraits& layout = traits(type);
  if (layout.quantised() && layout.group == layout.span) {
    std::fill_n(unpacked.sub_scales.begin(), layout.block_values / layout.group, 1);
  }
  using enum TensorType;
  switch (type) {  // clang-format off
    case kQ8_0: return unpack_q8_0(bytes, unpacked);
    case kQ4_0: return unpack_small<4, false>(bytes, unpacked);
    case kQ4_1: return unpack_small<4, true>(bytes, unpacked);
    case kQ5_0: return unpack_small<5, false>(bytes, unpacked);
    case kQ5_1: return unpack_small<5, true>(bytes, unpacked);
    case kIQ4_NL: return unpack_iq4_nl(bytes, unpacked);
    case kMXFP4: return unpack_mxfp4(bytes, unpacked);
    case kNVFP4: return unpack_nvfp4(bytes, unpacked);
    case kQ2_K: return unpack_q2_k(bytes, unpacked);
    case kQ3_K: return unpack_q3_k(bytes, unpacked);
    case kQ4_K: return unpack_q45_k<4>(bytes, unpacked);
    case kQ5_K: return unpack_q45_k<5>(bytes, unpacked);
    case kQ6_K: return unpack_q6_k(bytes, unpacked);
    case kIQ4_XS: return unpack_iq4_xs(bytes, unpacked);
    case kIQ1_S: return unpack_iq1_s(bytes, unpacked);
    case kIQ1_M: return unpack_iq1_m(bytes, unpacked);
    case kIQ2_XXS: return unpack_iq2_xxs(bytes, unpacked);
    case kIQ2_XS: return unpack_iq2_xs(bytes, unpacked);
    case kIQ2_S: return unpack_iq2_s(bytes, unpacked);
    case kIQ3_XXS: return unpack_iq3_xxs(bytes, unpacked);
    case kIQ3_S: return unpack_iq3_s(bytes, unpacked);
    case kTQ1_0: return unpack_tq1_0(bytes, unpacked);
    case kTQ2_0: return unpack_tq2_0(bytes, unpacked);
    case kF32: case kF16: case kBF16: assert(!"floats have no blocks");
  }  // clang-format on
}

void dequantize(TensorType type, const std::byte* blocks, std::span<float> values) {
  if (values.empty()) return;
  if (type == TensorType::kF16) return widen<f16_to_float>(blocks, values);
  if (type == TensorType::kBF16) return widen<bf16_to_float>(blocks, values);
  if (type == TensorType::kF32) {
    std::memcpy(values.data(), blocks, values.size_bytes());
    return;
  }
  const TypeTraits& layout = traits(type);
  assert(values.size() % layout.block_values == 0);
  IntegerBlock block;
  for (size_t start = 0; start < values.size(); start += layout.block_values, blocks += layout.block_bytes) {
    unpack_block(type, blocks, block);
    for (int first = 0; first < layout.block_values; first += 16) {
      const int group = first / layout.group;
      const float scale = block.scales[first / layout.span] * block.sub_scales[group];
      const float min = layout.has_mins ? block.min_scale * block.sub_mins[group] : 0.0F;
      for (int i = 0; i < 16; ++i) values[start + first + i] = scale * block.quants[first + i] - min;
    }
  }
}

}  // namespace khipu
