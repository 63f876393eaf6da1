// What the integer kernel asks of a quantised type. A decoder describes one block of a vector of rows, in the terms of
// IntegerBlock (formats/blocks.h):
//
//   kShape                 see Shape
//   quants(group, word)    four consecutive quants in each lane, raised by kShape.offset. A group's words are
//                          asked for in order
//   scale(span)
//   sub_scale(group)       if the block has more than one group to a span
//   min_scale(), min_pair(pair)   if it has minimums: the sub-mins of two groups, as 16-bit halves
#pragma once

#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {

// As wide as a pointer and without a sign, so that the compiler folds the decoders' arithmetic into their addresses.
using Index = size_t;

struct Shape {
  int block_values;
  int span;
  int group;  // 16 or 32: longer groups are taken 32 at a time
  bool has_mins;
  int bits;    // quants are unsigned and below 2^bits; 8 means what from_signed() gives
  int offset;  // zero or a power of two

  constexpr int groups_in_span() const { return span / group; }
};

inline Words from_signed(Words weights) { return weights ^ (kSignedOffset * 0x01010101U); }

constexpr Shape shape_of(TensorType type, int bits, int offset) {
  const TypeTraits& known = traits(type);
  return {known.block_values, known.span, known.group < 32 ? known.group : 32, known.has_mins, bits, offset};
}

// The base of each decoder: one vector's lanes of one block of a tile.
template <TensorType Type, int Bits, int Offset = (Bits == 8 ? kSignedOffset : 0)>
class TileBlock {
 public:
  static constexpr Shape kShape = shape_of(Type, Bits, Offset);
  static constexpr int kTileBytes = traits(Type).block_bytes * kTileRows;
  static constexpr int kUnrolled = 16;  // groups at a time, for one token and for panels: see for_groups

  void seek(const std::byte* tile, Index vector, Index block) {
    words_ = tile + block * kTileBytes + vector * sizeof(Words);
    first_lane_ = vector * kLanes;
  }

 protected:
  const std::byte* place(Index word) const { return words_ + place_of_word(Type, word) * kTileRows * 4; }
  Words word(Index index) const { return load<Words>(place(index)); }
  // Element `index` of an array of `Width`-bit numbers that starts at word `first`.
  template <int Width>
  Words field(Index first, Index index) const {
    return (word(first + index * Width / 32) >> (index * Width % 32)) & ((1U << Width) - 1);
  }
  // Of 32 4-bit numbers from word `first` on, where the low nibbles come before the high.
  Words nibbles(Index first, Index index) const { return (word(first + index % 4) >> (index / 4 * 4)) & 0x0f0f0f0fU; }
  const std::byte* loose() const {
    constexpr int kLoose = loose_bytes(Type);
    return words_ - first_lane_ * 4 + kTileBytes - (kTileRows - first_lane_) * kLoose;
  }

 private:
  const std::byte* words_ = nullptr;
  Index first_lane_ = 0;
};

// In each byte, the `Width` bits at `from`, moved to `To`.
template <int Width, int To>
Words byte_bits(Words words, Index from) {
  constexpr uint32_t kMask = (((1U << Width) - 1) << To) * 0x01010101U;
  // Where `from` varies, a second shift is cheaper than a branch.
  if (!__builtin_constant_p(from)) return ((words >> Words(broadcast(static_cast<int>(from)))) & (kMask >> To)) << To;
  return (from >= To ? words >> (from - To) : words << (To - from)) & kMask;
}

// Byte i is all ones where bit i of nibble `index` is set, and otherwise zero.
inline Words bits_as_bytes(Words bits, Index index) {
  const auto repeated =
      Bytes(look_up_bytes(bits, Words((lane_numbers() & 3) * 4 + static_cast<int>(index / 2)) * 0x01010101U));
  const auto wanted = Bytes(Words{} + (0x08040201U << (index % 2 * 4)));
  return Words((repeated & wanted) == wanted);
}

// `Unrolled` groups at a time. That makes a decoder's shifts and offsets constants, but a loop that outgrows the CPU's
// cache of decoded instructions runs at half the speed.
template <int Unrolled, int Count, class Body>
void for_groups(const Body& body) {
  constexpr unsigned kAtOnce = Unrolled < Count ? Unrolled : Count;
#pragma GCC unroll 1
  for (Index round = 0; round < Count / kAtOnce; ++round) {
#pragma GCC unroll 16
    for (Index group = 0; group < kAtOnce; ++group) body(round * kAtOnce + group);
  }
}

// Each of `Passes` over a block prefetches as many bytes as its own share of it, which starts here in the tile.
template <class Decoder, int Passes>
intptr_t pass_offset(Index block, Index pass) {
  return static_cast<intptr_t>(block * Decoder::kTileBytes + pass * (Decoder::kTileBytes / Passes));
}

// Spreads a pass's prefetches over the steps of its groups: in one burst they would wait for each other.
template <class Decoder, int Passes>
void prefetch_share(const std::byte* tile, Index group, Index step, intptr_t ahead) {
  constexpr int kGroups = Decoder::kShape.block_values / Decoder::kShape.group;
  constexpr int kShare = Decoder::kTileBytes / (kGroups * Passes);
  constexpr int kLines = (kShare + 63) / 64;
  constexpr int kSteps = Decoder::kShape.group / 4;
#pragma GCC unroll 2
  for (Index line = step * kLines / kSteps; line < (step + 1) * kLines / kSteps; ++line) {
    prefetch(tile, ahead + group * kShare + line * 64);
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
