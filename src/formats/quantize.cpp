// Floats to blocks: unpack.cpp describes each layout, and scale_search.h picks the scales.
#include <algorithm>
#include <cassert>
#include <cmath>

#include "base/bytes.h"
#include "base/float16.h"
#include "formats/blocks.h"
#include "formats/scale_search.h"

namespace khipu {
namespace {

using Bytes = uint8_t*;

// Returns the value as it will be read back.
float store_half(Bytes bytes, float value) {
  const uint16_t half = float_to_f16(value);
  store_unaligned(bytes, half);
  return f16_to_float(half);
}

// Packs `Bits` bits of each code, from bit `Shift` up. Each run of `Run` bytes holds `Run` fields in its lowest bits,
// the next `Run` fields above those, and so on.
template <int Bits, int Run, int Shift = 0, size_t Count>
void pack(const std::array<uint8_t, Count>& codes, Bytes bytes) {
  constexpr int kLayers = 8 / Bits;
  for (size_t first = 0; first < Count; first += kLayers * Run, bytes += Run) {
    std::array<uint8_t, Run> run{};
    for (int layer = 0; layer < kLayers; ++layer) {
      for (int i = 0; i < Run; ++i) {
        run[i] |= ((codes[first + layer * Run + i] >> Shift) & ((1 << Bits) - 1)) << (layer * Bits);
      }
    }
    store_unaligned(bytes, run);
  }
}

// There is nothing to search for at 8 bits. The bytes are the same as llama.cpp's.
void quantize_q8_0(const float* values, Bytes block) {
  const auto lanes = load_unaligned<std::array<Floats, 8>>(values);
  Floats largest = {};
  for (const Floats four : lanes) largest = higher(higher(four, -four), largest);
  const float scale = std::max({largest[0], largest[1], largest[2], largest[3]}) / 127;
  store_half(block, scale);
  const float inverse = reciprocal(scale);
  std::array<Ints, 8> rounded;
  for (int i = 0; i < 8; ++i) {
    // Halves round away from zero. Adding 0.5 itself would also round up the float just below a half.
    constexpr float kAlmostHalf = 0.49999997F;
    const Floats scaled = clamp_lanes(lanes[i] * inverse, -127, 127);
    rounded[i] =
        __builtin_convertvector(scaled + (scaled < 0 ? all_lanes(-kAlmostHalf) : all_lanes(kAlmostHalf)), Ints);
  }
  const auto quants = std::bit_cast<std::array<int32_t, 32>>(rounded);
  for (int i = 0; i < 32; ++i) block[2 + i] = static_cast<uint8_t>(quants[i]);
}

// Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL. They also store each token's keys and values, so their search is quick.
template <class Levels>
void quantize_small(const float* values, Bytes block) {
  const Group<Levels, 32, Effort::kQuick> group(values);
  Line line = group.search();
  line.scale = store_half(block, line.scale);
  if (Levels::kHasOffset) line.offset = store_half(block + 2, line.offset);
  block += Levels::kHasOffset ? 4 : 2;
  std::array<uint8_t, 32> codes;
  group.encode(line, codes.data());
  if (Levels::kBits == 5) pack<1, 1, 4>(codes, block);
  pack<4, 16>(codes, block + (Levels::kBits == 5 ? 4 : 0));
}

// Q6_K and IQ4_XS: 256 values in groups, each with a signed sub-scale of `ScaleBits` bits.
template <class Levels, int Size, int ScaleBits>
struct SignedBlock {
  static constexpr int kGroups = 256 / Size;
  static constexpr int kLimit = 1 << (ScaleBits - 1);

  SignedBlock(const float* values, Bytes stored_scale) {
    std::array<Group<Levels, Size>, kGroups> groups;
    std::array<float, kGroups> wanted;
    float extreme = 0;
    for (int index = 0; index < kGroups; ++index) {
      groups[index] = Group<Levels, Size>(values + index * Size);
      wanted[index] = groups[index].search().scale;
      if (std::abs(wanted[index]) > std::abs(extreme)) extreme = wanted[index];
    }
    const float scale = store_half(stored_scale, away_from_underflow(extreme / -kLimit));
    for (int index = 0; index < kGroups; ++index) {
      const int nearest = nearest_integer(wanted[index] * reciprocal(scale), -kLimit, kLimit - 1);
      Best<int> best{nearest};
      for (int sub = std::max(nearest - 1, -kLimit); sub <= std::min(nearest + 1, kLimit - 1); ++sub) {
        best.offer(sub, groups[index].error({scale * sub}));
      }
      sub_scales[index] = best.choice;
      groups[index].encode({scale * best.choice}, &codes[index * Size]);
    }
  }

  std::array<uint8_t, kGroups> sub_scales;  // two's complement
  std::array<uint8_t, 256> codes;
};

void quantize_q6_k(const float* values, Bytes block) {
  const SignedBlock<EvenLevels<6>, 16, 8> fitted(values, block + 208);
  pack<4, 64>(fitted.codes, block);
  pack<2, 32, 4>(fitted.codes, block + 128);
  store_unaligned(block + 192, fitted.sub_scales);
}

void quantize_iq4_xs(const float* values, Bytes block) {
  SignedBlock<Iq4Levels, 32, 6> fitted(values, block);
  for (uint8_t& sub_scale : fitted.sub_scales) sub_scale += 32;
  pack<2, 1, 4>(fitted.sub_scales, block + 2);
  pack<4, 1>(fitted.sub_scales, block + 4);
  pack<4, 16>(fitted.codes, block + 8);
}

// Q4_K and Q5_K: 8 groups of 32 values, each with a sub-scale and a sub-min of 6 bits.
template <int Bits>
void quantize_q45_k(const float* values, Bytes block) {
  std::array<Group<OffsetLevels<Bits>, 32>, 8> groups;
  std::array<Line, 8> wanted;
  Line widest;
  for (int index = 0; index < 8; ++index) {
    groups[index] = Group<OffsetLevels<Bits>, 32>(values + 32 * index);
    wanted[index] = groups[index].search(/*highest_offset=*/0);
    widest = {std::max(widest.scale, wanted[index].scale), std::min(widest.offset, wanted[index].offset)};
  }
  const float scale = store_half(block, away_from_underflow(widest.scale / 63));
  const float min_scale = store_half(block + 2, away_from_underflow(std::abs(widest.offset) / 63));

  struct Subs {
    int scale, min;
  };
  const auto line_of = [&](Subs subs) { return Line{scale * subs.scale, -min_scale * subs.min}; };
  std::array<Subs, 8> chosen;
  std::array<uint8_t, 256> codes;
  for (int index = 0; index < 8; ++index) {
    const Subs nearest = {nearest_integer(wanted[index].scale * reciprocal(scale), 0, 63),
                          nearest_integer(-wanted[index].offset * reciprocal(min_scale), 0, 63)};
    Best<Subs> best{nearest};
    for (int sub_scale = std::max(nearest.scale - 1, 0); sub_scale <= std::min(nearest.scale + 1, 63); ++sub_scale) {
      for (int sub_min = std::max(nearest.min - 1, 0); sub_min <= std::min(nearest.min + 1, 63); ++sub_min) {
        best.offer({sub_scale, sub_min}, groups[index].error(line_of({sub_scale, sub_min})));
      }
    }
    chosen[index] = best.choice;
    groups[index].encode(line_of(best.choice), &codes[32 * index]);
  }

  for (int index = 0; index < 4; ++index) {
    const Subs early = chosen[index];
    const Subs late = chosen[index + 4];
    block[4 + index] = early.scale | (late.scale >> 4) << 6;
    block[8 + index] = early.min | (late.min >> 4) << 6;
    block[12 + index] = (late.scale & 15) | (late.min & 15) << 4;
  }
  if (Bits == 5) pack<1, 32, 4>(codes, block + 16);
  pack<4, 32>(codes, block + (Bits == 5 ? 48 : 16));
}

using BlockQuantizer = void (*)(const float* values, Bytes block);

BlockQuantizer block_quantizer(TensorType type) {
  using enum TensorType;
  switch (type) {  // clang-format off
    case kQ8_0: return quantize_q8_0;
    case kQ4_0: return quantize_small<EvenLevels<4>>;
    case kQ5_0: return quantize_small<EvenLevels<5>>;
    case kQ4_1: return quantize_small<OffsetLevels<4>>;
    case kQ5_1: return quantize_small<OffsetLevels<5>>;
    case kIQ4_NL: return quantize_small<Iq4Levels>;
    case kQ4_K: return quantize_q45_k<4>;
    case kQ5_K: return quantize_q45_k<5>;
    case kQ6_K: return quantize_q6_k;
    case kIQ4_XS: return quantize_iq4_xs;
    default: return nullptr;
  }  // clang-format on
}

template <uint16_t (*Narrow)(float)>
void narrow(std::span<const float> values, std::byte* halves) {
  for (size_t i = 0; i < values.size(); ++i) store_unaligned(halves + 2 * i, Narrow(values[i]));
}

}  // namespace

bool can_quantize(TensorType type) {
  const TypeTraits* layout = find_traits(type);
  return layout != nullptr && (!layout->quantised() || block_quantizer(type) != nullptr);
}

void quantize(TensorType type, std::span<const float> values, std::byte* blocks) {
  if (values.empty()) return;
  if (type == TensorType::kF16) return narrow<float_to_f16>(values, blocks);
  if (type == TensorType::kBF16) return narrow<float_to_bf16>(values, blocks);
  if (type == TensorType::kF32) {
    std::memcpy(blocks, values.data(), values.size_bytes());
    return;
  }
  const TypeTraits& layout = traits(type);
  const BlockQuantizer quantize_block = block_quantizer(type);
  assert(quantize_block != nullptr && values.size() % layout.block_values == 0);
  for (size_t start = 0; start < values.size(); start += layout.block_values, blocks += layout.block_bytes) {
    quantize_block(&values[start], reinterpret_cast<Bytes>(blocks));
  }
}

void quantize_for_cache(TensorType type, std::span<const float> values, std::byte* blocks) {
  if (type != TensorType::kQ8_0) return quantize(type, values, blocks);
  auto* block = reinterpret_cast<Bytes>(blocks);
  for (size_t start = 0; start < values.size(); start += 32, block += traits(type).block_bytes) {
    const Group<EvenLevels<8>, 32> group(&values[start]);
    group.encode({store_half(block, group.widest_scale())}, block + 2);
    for (int i = 0; i < 32; ++i) block[2 + i] ^= 0x80;  // codes count from -128
  }
}

}  // namespace khipu
