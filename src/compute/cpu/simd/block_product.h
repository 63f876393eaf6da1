// The one integer kernel, and what it asks of a quantised type. It gives the bits of twins/matmul.cpp.
//
// A decoder describes one block of a vector of rows, in the terms of IntegerBlock (formats/blocks.h):
//
//   kShape                 see Shape
//   quants(group, word)    four consecutive quants in each lane, raised by kShape.offset
//   scale(span)
//   sub_scale(group)       if the block has more than one group to a span
//   min_scale(), min_pair(pair)   if it has minimums: the sub-mins of two groups, as 16-bit halves
#pragma once

#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {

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
  static constexpr TensorType kType = Type;
  static constexpr Shape kShape = shape_of(Type, Bits, Offset);
  static constexpr int kTileBytes = traits(Type).block_bytes * kTileRows;

  void seek(const std::byte* tile, int vector, int block) {
    block_ = tile + block * kTileBytes;
    first_lane_ = vector * kLanes;
  }

 protected:
  Words word(int index) const { return load<Words>(block_ + (index * kTileRows + first_lane_) * 4); }
  // Element `index` of an array of `Width`-bit numbers that starts at word `first`.
  template <int Width>
  Words field(int first, int index) const {
    return (word(first + index * Width / 32) >> (index * Width % 32)) & ((1U << Width) - 1);
  }
  // Of 32 4-bit numbers from word `first` on, where the low nibbles come before the high.
  Words nibbles(int first, int index) const { return (word(first + index % 4) >> (index / 4 * 4)) & 0x0f0f0f0fU; }
  const std::byte* loose() const {
    constexpr int kLoose = loose_bytes(Type);
    return block_ + kTileBytes - (kTileRows - first_lane_) * kLoose;
  }

 private:
  const std::byte* block_ = nullptr;
  int first_lane_ = 0;
};

// Bit i of a nibble to bit 0 of byte i.
inline Words spread_bits(Words nibble) { return (nibble * 0x00204081U) & 0x01010101U; }

// A decoder over what another has written into panels. Types of one shape share it, and so share its kernels.
template <Shape Source>
class PanelBlock {
 public:
  static constexpr Shape kShape = Source;
  static constexpr int kTileBytes = 0;

  void seek(const std::byte* panels, int vector, int block) {
    panel_ = reinterpret_cast<const Panel*>(panels) + vector;
    block_ = block;
  }
  Words quants(int group, int word) const {
    return panel_->quants[(block_ * kShape.block_values + group * kShape.group) / 4 + word];
  }
  Floats scale(int span) const { return panel_->scales[block_ * (kShape.block_values / kShape.span) + span]; }
  Ints factor(int group) const { return panel_->factors[group]; }
  Floats min_scale() const { return panel_->min_scales[block_]; }
  Ints min_pair(int pair) const { return panel_->min_pairs[pair]; }

 private:
  const Panel* panel_ = nullptr;
  int block_ = 0;
};

// Unrolled, a decoder's shifts and offsets are constants. That matters only where decoding is much of the work.
template <bool Unrolled, int Count, class Body>
void for_groups(const Body& body) {
  if constexpr (Unrolled) {
#pragma GCC unroll 16
    for (int group = 0; group < Count; ++group) body(group);
  } else {
#pragma GCC unroll 1
    for (int group = 0; group < Count; ++group) body(group);
  }
}

template <class Decoder>
Ints factor_of(const Decoder& decoder, int group) {
  if constexpr (Decoder::kShape.groups_in_span() == 1) {
    return as_factor(broadcast(1));
  } else if constexpr (Decoder::kTileBytes == 0) {
    return decoder.factor(group);
  } else {
    return as_factor(decoder.sub_scale(group));
  }
}

// Spreads a block's prefetches over the steps of its groups, in each of `Passes` over them: in one burst they would
// wait for each other.
template <class Decoder, int Passes>
void prefetch_share(const std::byte* tile, int block, int pass, int group, int step, intptr_t ahead) {
  constexpr int kGroups = Decoder::kShape.block_values / Decoder::kShape.group;
  constexpr int kShare = Decoder::kTileBytes / (kGroups * Passes);
  constexpr int kLines = (kShare + 63) / 64;
  constexpr int kSteps = Decoder::kShape.group / 4;
#pragma GCC unroll 2
  for (int line = step * kLines / kSteps; line < (step + 1) * kLines / kSteps; ++line) {
    prefetch(tile, ahead + block * Decoder::kTileBytes + (pass * kGroups + group) * kShare + line * 64);
  }
}

// Where the registers do not hold a tile's sums, each block is taken in several passes of `Vectors` each.
template <class Decoder, int Vectors, int Tokens, int Passes = 1>
class BlockKernel {
 public:
  [[gnu::flatten]] static void run(const BlockProduct& product) {
    BlockKernel kernel{product};
    for (int block = 0; block < product.blocks; ++block) {
#pragma GCC unroll 1
      for (kernel.pass_ = 0; kernel.pass_ < Passes; ++kernel.pass_) kernel.add_block(block);
    }
  }

 private:
  static constexpr Shape kShape = Decoder::kShape;
  static constexpr int kCells = Vectors * Tokens;  // cell = token * Vectors + vector
  static constexpr int kGroups = kShape.groups_in_span();
  // Then a span is one running sum, from which the weights' offset is taken at the end.
  static constexpr bool kRunsOn = kDotsTakeFactors && kGroups > 1;

  explicit BlockKernel(const BlockProduct& product) : product_(product) {}

  void add_block(int block) {
    constexpr unsigned kBlocksInSlice = kSliceColumns / kShape.block_values;
    slices_ = product_.slices + block / kBlocksInSlice * product_.slice_stride;
    column_ = static_cast<int>(block % kBlocksInSlice) * kShape.block_values;
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      decoders_[vector].seek(product_.weights, pass_ * Vectors + vector, block);
    }
    for (int span = 0; span < kShape.block_values / kShape.span; ++span) {
      Ints totals[kCells] = {};
      for_groups<(Decoder::kTileBytes > 0 && Tokens <= 2 && kCells <= kParts + 1), kGroups>(
          [&](int group) { add_group(block, span * kGroups + group, totals); });
#pragma GCC unroll 24
      for (int cell = 0; cell < kCells; ++cell) add_span(span, cell, totals[cell]);
    }
  }

  void add_group(int block, int group, Ints (&totals)[kCells]) const {
    constexpr int kSteps = kShape.group / 4;
    const int column = column_ + group * kShape.group;
    ByteDots<kShape.bits, Vectors, Tokens> dots;
#pragma GCC unroll 24
    for (int cell = 0; cell < kCells; ++cell) {
      dots.start(cell, kRunsOn ? totals[cell] : offset_correction(slices_[cell / Vectors], column));
    }
    Ints factors[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) factors[vector] = factor_of(decoders_[vector], group);
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (Decoder::kTileBytes > 0) {
        dots.settle();
        prefetch_share<Decoder, Passes>(product_.weights, block, pass_, group, step, product_.prefetch_ahead);
      }
      Words weights[Vectors];
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) weights[vector] = decoders_[vector].quants(group, step);
      dots.add(weights, factors, slices_, column, step, kSteps);
    }
#pragma GCC unroll 24
    for (int cell = 0; cell < kCells; ++cell) {
      totals[cell] = kRunsOn || kGroups == 1 ? dots.sum(cell) : totals[cell] + dots.sum(cell) * factors[cell % Vectors];
    }
  }

  static Ints offset_correction(const ActivationSlice& slice, unsigned column) {
    if constexpr (kShape.offset == 0) return Ints{};
    const int32_t for_128 = kShape.group == 32 ? slice.offsets32[column / 32] : slice.offsets16[column / 16];
    return broadcast(for_128) >> (7 - __builtin_ctz(kShape.offset | 128));
  }

  void add_span(int span, int cell, Ints total) const {
    const Decoder& decoder = decoders_[cell % Vectors];
    const ActivationSlice& slice = slices_[cell / Vectors];
    float* address = product_.sums + cell / Vectors * kMaxTaskRows + (pass_ * Vectors + cell % Vectors) * kLanes;
    if constexpr (kRunsOn && kShape.offset != 0) {
      const auto factors = [&](int pair) {
        return Ints((Words(factor_of(decoder, 2 * pair)) & 0xffffU) | Words(factor_of(decoder, 2 * pair + 1)) << 16);
      };
      total -= weighted_sums(slice, factors) * kShape.offset;
    }
    const float activation_scale = slice.scales[static_cast<unsigned>(column_ + span * kShape.span) / 32];
    Floats sum = fused(to_floats(total), decoder.scale(span) * activation_scale, load<Floats>(address));
    if constexpr (kShape.has_mins) {
      sum = fused(to_floats(minimums(decoder, slice)), -decoder.min_scale() * activation_scale, sum);
    }
    store(address, sum);
  }

  Ints minimums(const Decoder& decoder, const ActivationSlice& slice) const {
    if constexpr (kGroups == 1) {
      return broadcast(int32_t{slice.sums32[column_ / 32]});
    } else {
      return weighted_sums(slice, [&](int pair) { return decoder.min_pair(pair); });
    }
  }

  // Of each group's activations. `weights_of` gives the weights of two groups, as 16-bit halves.
  template <class Weights>
  static Ints weighted_sums(const ActivationSlice& slice, const Weights& weights_of) {
    const int16_t* sums = kShape.group == 32 ? slice.sums32 : slice.sums16;
    Ints total{};
#pragma GCC unroll 8
    for (int pair = 0; pair < kGroups / 2; ++pair) {
      total = add_pair_products(total, weights_of(pair), broadcast(load<int32_t>(sums + 2 * pair)));
    }
    return total;
  }

  const BlockProduct product_;
  Decoder decoders_[Vectors];
  const ActivationSlice* slices_ = nullptr;
  int pass_ = 0;
  int column_ = 0;  // of the block, in its slice
};

template <class Decoder>
[[gnu::flatten]] void make_panels(const std::byte* tile, int blocks, intptr_t prefetch_ahead, Panel* panels) {
  constexpr Shape kShape = Decoder::kShape;
  constexpr int kSpans = kShape.block_values / kShape.span;
  for (int vector = 0; vector < kParts; ++vector) {
    Panel& panel = panels[vector];
    for (int block = 0; block < blocks; ++block) {
      Decoder decoder;
      decoder.seek(tile, vector, block);
      for_groups<false, kShape.block_values / kShape.group>([&](int group) {
        Words* quants = panel.quants + (block * kShape.block_values + group * kShape.group) / 4;
#pragma GCC unroll 8
        for (int word = 0; word < kShape.group / 4; ++word) {
          prefetch_share<Decoder, kParts>(tile, block, vector, group, word, prefetch_ahead);
          quants[word] = decoder.quants(group, word);
        }
        if constexpr (kShape.groups_in_span() > 1) panel.factors[group] = factor_of(decoder, group);
        if constexpr (kShape.groups_in_span() > 1 && kShape.has_mins) {
          if (group % 2 == 0) panel.min_pairs[group / 2] = decoder.min_pair(group / 2);
        }
      });
      for (int span = 0; span < kSpans; ++span) panel.scales[block * kSpans + span] = decoder.scale(span);
      if constexpr (kShape.has_mins) panel.min_scales[block] = decoder.min_scale();
    }
  }
}

// Every instance costs compile time, so only the types of popular files get tile kernels for more than one token.
enum class TileKernels { kOneToken, kFewTokens };

template <class Decoder, TileKernels Wanted, int Tokens>
constexpr auto tile_kernel() -> void (*)(const BlockProduct&) {
  if constexpr (Tokens == 1 || Wanted == TileKernels::kFewTokens) {
    constexpr int kMostCells = kAccumulators * 2 / 3;  // decoding needs registers too
    constexpr int kPasses = (kParts * Tokens + kMostCells - 1) / kMostCells;
    return BlockKernel<Decoder, kParts / kPasses, Tokens, kPasses>::run;
  }
  return nullptr;
}

template <class Decoder, TileKernels Wanted = TileKernels::kOneToken>
inline constexpr BlockKernels kKernelsOf = {{tile_kernel<Decoder, Wanted, 1>(), tile_kernel<Decoder, Wanted, 2>(),
                                             tile_kernel<Decoder, Wanted, 4>(), tile_kernel<Decoder, Wanted, 8>()},
                                            make_panels<Decoder>,
                                            BlockKernel<PanelBlock<Decoder::kShape>, kPanelVectors, kPanelTokens>::run,
                                            BlockKernel<PanelBlock<Decoder::kShape>, kPanelVectors, 2>::run};

}  // namespace khipu::cpu::KHIPU_ISA
