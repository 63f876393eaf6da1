// Weights that are decoded once, for many tokens.
#pragma once

#include "compute/cpu/simd/decoder.h"

namespace khipu::cpu::KHIPU_ISA {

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
inline constexpr bool kCancelsOffset = Source.groups_in_span() > 1 && Source.offset != 0 && kDotsTakeFactors;

// For two groups, as 16-bit halves.
template <class Decoder, class Factor>
Ints offset_pair_of(const Decoder& decoder, Index pair, const Factor& of_group) {
  static_assert(!Decoder::kShape.has_mins);
  if constexpr (Decoder::kTileBytes == 0) return decoder.min_pair(pair);
  const auto factors = Halves((Words(of_group(2 * pair)) & 0xffffU) | Words(of_group(2 * pair + 1)) << 16);
  return Ints(-factors * uint16_t{Decoder::kShape.offset});
}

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

}  // namespace khipu::cpu::KHIPU_ISA
