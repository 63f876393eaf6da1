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
  static constexpr TensorType kType = Type;
  static constexpr Shape kShape = shape_of(Type, Bits, Offset);
  static constexpr int kTileBytes = traits(Type).block_bytes * kTileRows;
  static constexpr int kUnrolled = 16;  // for one token: see for_groups

  void seek(const std::byte* tile, Index vector, Index block) {
    words_ = tile + block * kTileBytes + vector * sizeof(Words);
    first_lane_ = vector * kLanes;
  }

 protected:
  const std::byte* place(Index word) const { return words_ + word * kTileRows * 4; }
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
  // That spares a branch.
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

// A decoder over what another has written into panels. Types of one shape share it, and so share its kernels.
template <Shape Source>
class PanelBlock {
 public:
  static constexpr Shape kShape = Source;
  static constexpr int kTileBytes = 0;
  static constexpr int kUnrolled = 1;

  void seek(const std::byte* panels, Index vector, Index block) {
    panel_ = reinterpret_cast<const Panel*>(panels) + vector;
    block_ = block;
  }
  Words quants(Index group, Index word) const {
    return panel_->quants[block_ * (kShape.block_values / 4) + group * (kShape.group / 4) + word];
  }
  Floats scale(Index span) const { return panel_->scales[block_ * (kShape.block_values / kShape.span) + span]; }
  Ints factor(Index group) const { return panel_->factors[group]; }
  Floats min_scale() const { return panel_->min_scales[block_]; }
  Ints min_pair(Index pair) const { return panel_->min_pairs[pair]; }

 private:
  const Panel* panel_ = nullptr;
  Index block_ = 0;
};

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

template <class Decoder>
Ints factor_of(const Decoder& decoder, Index group) {
  if constexpr (Decoder::kShape.groups_in_span() == 1) {
    return as_factor(broadcast(1));
  } else if constexpr (Decoder::kTileBytes == 0) {
    return decoder.factor(group);
  } else {
    return as_factor(decoder.sub_scale(group));
  }
}

// Then a span's sum starts with its activations times its sub-scales times minus the offset. Such a type has no
// minimums, so its panels have room for those weights.
template <Shape Source>
inline constexpr bool kCancelsOffset = kDotsTakeFactors&& Source.groups_in_span() > 1 && Source.offset != 0;

// For two groups, as 16-bit halves.
template <class Decoder, class Factor>
Ints offset_pair_of(const Decoder& decoder, Index pair, const Factor& of_group) {
  static_assert(!Decoder::kShape.has_mins);
  if constexpr (Decoder::kTileBytes == 0) return decoder.min_pair(pair);
  const auto factors = Halves((Words(of_group(2 * pair)) & 0xffffU) | Words(of_group(2 * pair + 1)) << 16);
  return Ints(-factors * uint16_t{Decoder::kShape.offset});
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

// Where the registers do not hold all of a tile's sums, each block is taken in passes of `Vectors` by `Tokens`.
template <class Decoder, int Vectors, int Tokens, int RowPasses = 1, int TokenPasses = 1>
class BlockKernel {
 public:
  [[gnu::flatten]] static void run(const BlockProduct& product) {
    BlockKernel kernel{product};
    for (Index block = 0; block < static_cast<Index>(product.blocks); ++block) {
      for (Index rows = 0; rows < passes<RowPasses>(); ++rows) {
        kernel.open_block(block, rows * Vectors);
        for (Index tokens = 0; tokens < passes<TokenPasses>(); ++tokens) kernel.add_block(block, rows, tokens);
      }
    }
  }

 private:
  static constexpr Shape kShape = Decoder::kShape;
  static constexpr int kCells = Vectors * Tokens;  // cell = token * Vectors + vector
  static constexpr int kGroups = kShape.groups_in_span();
  static constexpr int kPasses = RowPasses * TokenPasses;
  // Then a span is one running sum.
  static constexpr bool kRunsOn = kDotsTakeFactors && kGroups > 1;
  static constexpr int kUnrolled = Decoder::kTileBytes == 0 ? 1 : Tokens == 1 ? Decoder::kUnrolled : 2;
  // Sub-scales are packed in ways that only constant shifts take apart cheaply.
  static constexpr bool kKeepsFactors = Decoder::kTileBytes > 0 && kUnrolled < kGroups;

  explicit BlockKernel(const BlockProduct& product) : product_(product) {}

  // GCC would copy the code for each pass.
  template <Index Count>
  static Index passes() {
    return Count == 1 ? 1 : opaque(Count);
  }

  void open_block(Index block, Index first_vector) {
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      decoders_[vector].seek(product_.weights, first_vector + vector, block);
      if constexpr (kKeepsFactors) {
#pragma GCC unroll 16
        for (Index group = 0; group < kGroups; ++group) factors_[group][vector] = factor_of(decoders_[vector], group);
      }
    }
  }

  void add_block(Index block, Index row_pass, Index token_pass) {
    constexpr Index kBlocksInSlice = kSliceColumns / kShape.block_values;
    slices_ = product_.slices + block / kBlocksInSlice * product_.slice_stride + token_pass * Tokens;
    column_ = block % kBlocksInSlice * kShape.block_values;
    ahead_ = product_.prefetch_ahead + pass_offset<Decoder, kPasses>(block, row_pass * TokenPasses + token_pass);
    // GCC would keep a second copy of the sums on the stack.
    float* const first_sum = opaque(product_.sums) + token_pass * Tokens * kMaxTaskRows + row_pass * Vectors * kLanes;
    const auto address = [&](int cell) { return first_sum + cell / Vectors * kMaxTaskRows + cell % Vectors * kLanes; };
    for (Index span = 0; span < kShape.block_values / kShape.span; ++span) {
      Ints totals[kCells] = {};
      if constexpr (kCancelsOffset<kShape>) cancel_offset(totals);
      for_groups<kUnrolled, kGroups>([&](Index group) { add_group(span * kGroups + group, totals); });
      // After a store, the compiler would decode the scales again for the next cell.
      Floats sums[kCells];
#pragma GCC unroll 24
      for (int cell = 0; cell < kCells; ++cell) {
        sums[cell] = add_span(span, cell, totals[cell], load<Floats>(address(cell)));
      }
#pragma GCC unroll 24
      for (int cell = 0; cell < kCells; ++cell) store(address(cell), sums[cell]);
    }
  }

  void add_group(Index group, Ints (&totals)[kCells]) {
    constexpr int kSteps = kShape.group / 4;
    const Index column = column_ + group * kShape.group;
    ByteDots<kShape.bits, Vectors, Tokens> dots;
#pragma GCC unroll 24
    for (int cell = 0; cell < kCells; ++cell) {
      dots.start(cell, kDotsTakeFactors ? totals[cell] : offset_correction(slices_[cell / Vectors], column));
    }
    Ints factors[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) factors[vector] = factor(vector, group);
#pragma GCC unroll 8
    for (Index step = 0; step < kSteps; ++step) {
      if constexpr (Decoder::kTileBytes > 0) {
        dots.settle();
        prefetch_share<Decoder, kPasses>(product_.weights, group, step, ahead_);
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

  Ints factor(int vector, Index group) const {
    return kKeepsFactors ? factors_[group][vector] : factor_of(decoders_[vector], group);
  }

  static Ints offset_correction(const ActivationSlice& slice, Index column) {
    if constexpr (kShape.offset == 0) return Ints{};
    const int32_t for_128 = kShape.group == 32 ? slice.offsets32[column / 32] : slice.offsets16[column / 16];
    Ints in_each_lane = broadcast(for_128);
    pin(in_each_lane);  // a broadcast from memory is free, and one from a shifted scalar is not
    return in_each_lane >> (7 - __builtin_ctz(kShape.offset | 128));
  }

  Floats add_span(Index span, int cell, Ints total, Floats sum) const {
    const Decoder& decoder = decoders_[cell % Vectors];
    const ActivationSlice& slice = slices_[cell / Vectors];
    if constexpr (kDotsTakeFactors && kGroups == 1) {
      total += offset_correction(slice, column_ + span * kShape.span);
    }
    const float activation_scale = slice.scales[(column_ + span * kShape.span) / 32];
    sum = fused(to_floats(total), decoder.scale(span) * activation_scale, sum);
    if constexpr (kShape.has_mins) {
      sum = fused(to_floats(minimums(decoder, slice)), -decoder.min_scale() * activation_scale, sum);
    }
    return sum;
  }

  Ints minimums(const Decoder& decoder, const ActivationSlice& slice) const {
    if constexpr (kGroups == 1) {
      return broadcast(int32_t{slice.sums32[column_ / 32]});
    } else {
      Ints total{};
#pragma GCC unroll 8
      for (Index pair = 0; pair < kGroups / 2; ++pair) {
        total = add_pair_products(total, decoder.min_pair(pair), sums_of_pair(slice, pair));
      }
      return total;
    }
  }

  void cancel_offset(Ints (&totals)[kCells]) const {
#pragma GCC unroll 8
    for (Index pair = 0; pair < kGroups / 2; ++pair) {
#pragma GCC unroll 24
      for (int cell = 0; cell < kCells; ++cell) {
        const Ints weights =
            offset_pair_of(decoders_[cell % Vectors], pair, [&](Index group) { return factor(cell % Vectors, group); });
        totals[cell] = add_pair_products(totals[cell], weights, sums_of_pair(slices_[cell / Vectors], pair));
        pin(totals[cell]);
      }
    }
  }

  // Of two groups' activations, as 16-bit halves.
  static Ints sums_of_pair(const ActivationSlice& slice, Index pair) {
    return broadcast(load<int32_t>((kShape.group == 32 ? slice.sums32 : slice.sums16) + 2 * pair));
  }

  const BlockProduct product_;
  Decoder decoders_[Vectors];
  Ints factors_[kGroups][Vectors];
  const ActivationSlice* slices_ = nullptr;
  intptr_t ahead_ = 0;
  Index column_ = 0;  // of the block, in its slice
};

template <class Decoder>
[[gnu::flatten]] void make_panels(const std::byte* tile, int blocks, intptr_t prefetch_ahead, Panel* panels) {
  constexpr Shape kShape = Decoder::kShape;
  constexpr int kSpans = kShape.block_values / kShape.span;
  for (int vector = 0; vector < kParts; ++vector) {
    Panel& panel = panels[vector];
    for (Index block = 0; block < static_cast<Index>(blocks); ++block) {
      Decoder decoder;
      decoder.seek(tile, vector, block);
      Words* const first_word = opaque(panel.quants + block * (kShape.block_values / 4));
      const intptr_t ahead = opaque(prefetch_ahead + pass_offset<Decoder, kParts>(block, vector));
      for_groups<Decoder::kUnrolled, kShape.block_values / kShape.group>([&](Index group) {
        // The words of a group share work, which the compiler would repeat after each store to the panel.
        Words quants[kShape.group / 4];
#pragma GCC unroll 8
        for (Index word = 0; word < kShape.group / 4; ++word) {
          prefetch_share<Decoder, kParts>(tile, group, word, ahead);
          quants[word] = decoder.quants(group, word);
        }
#pragma GCC unroll 8
        for (Index word = 0; word < kShape.group / 4; ++word) {
          first_word[group * (kShape.group / 4) + word] = quants[word];
        }
        if constexpr (kShape.groups_in_span() > 1) panel.factors[group] = factor_of(decoder, group);
        if constexpr (kShape.groups_in_span() > 1 && kShape.has_mins) {
          if (group % 2 == 0) panel.min_pairs[group / 2] = decoder.min_pair(group / 2);
        } else if constexpr (kCancelsOffset<kShape>) {
          const auto factor = [&](Index either) { return panel.factors[either]; };
          if (group % 2 == 1) panel.min_pairs[group / 2] = offset_pair_of(decoder, group / 2, factor);
        }
      });
      for (Index span = 0; span < kSpans; ++span) panel.scales[block * kSpans + span] = decoder.scale(span);
      if constexpr (kShape.has_mins) panel.min_scales[block] = decoder.min_scale();
    }
  }
}

// Every instance costs compile time, so only the types of popular files get tile kernels for more than one token.
enum class TileKernels { kOneToken, kFewTokens };

template <class Decoder, TileKernels Wanted, int Tokens>
constexpr auto tile_kernel() -> void (*)(const BlockProduct&) {
  constexpr int kMostCells = kAccumulators * 2 / 3;  // decoding needs registers too
  constexpr int kPasses = (kParts * Tokens + kMostCells - 1) / kMostCells;
  // A lone vector would need a load of activations for each product, which costs more than decoding twice.
  constexpr int kByRows = kPasses < kParts ? kPasses : 1, kByTokens = kPasses / kByRows;
  constexpr bool kBeatsPanels = kByTokens == 1 || Decoder::kShape.bits == 4 || Decoder::kShape.groups_in_span() == 1;
  if constexpr (Tokens == 1 || (Wanted == TileKernels::kFewTokens && kBeatsPanels)) {
    return BlockKernel<Decoder, kParts / kByRows, Tokens / kByTokens, kByRows, kByTokens>::run;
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
