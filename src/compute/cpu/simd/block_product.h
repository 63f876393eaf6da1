// The one integer kernel, for any decoder. It gives the bits of twins/matmul.cpp.
#pragma once

#include "compute/cpu/simd/panels.h"

namespace khipu::cpu::KHIPU_ISA {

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
