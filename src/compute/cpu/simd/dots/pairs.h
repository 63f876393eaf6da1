// As fused.h, for x86 without VNNI. It adds pairs of products in 16-bit lanes for as long as those hold them, and the
// instruction that widens them multiplies by a group's sub-scale for free.
#pragma once

namespace khipu::cpu::KHIPU_ISA {

// Raised by 128, weights would saturate vpmaddubsw. They stay signed, and their signs move to the activations.
inline constexpr int kSignedOffset = 0;

inline constexpr bool kDotsTakeFactors = true;
// In both halves of each lane.
inline Ints as_factor(Ints sub_scale) { return Ints(Words(sub_scale) << 16 | (Words(sub_scale) & 0xffffU)); }

template <int Bits, int Vectors, int Tokens>
class ByteDots {
 public:
  void start(int cell, Ints sum) { sums_[cell] = sum; }

  void add(const Words (&weights)[Vectors], const Ints (&factors)[Vectors], const ActivationSlice* slices,
           size_t column, int step, int steps) {
    if constexpr (kCapacity == 2) return add_two_steps(weights, factors, slices, column, step);
#pragma GCC unroll 24
    for (int cell = 0; cell < Vectors * Tokens; ++cell) {
      const Words w = weights[cell % Vectors];
      const Ints a = broadcast_word(slices[cell / Vectors].quants + column + 4 * step);
      const Ints pairs = Bits == 8 ? signed_byte_pairs(w, a) : byte_pairs(w, a);
      Ints& pending = pending_[cell];
      pending = step % kCapacity == 0 ? pairs : Ints(Halves(pending) + Halves(pairs));
      // Left to itself, GCC multiplies first and adds later, and spills the products.
      if (kCapacity > 1) pin(pending);
      if ((step + 1) % kCapacity == 0 || step + 1 == steps) {
        sums_[cell] = add_pair_products(sums_[cell], pending, factors[cell % Vectors]);
        if (kCapacity < steps) pin(sums_[cell]);
      }
    }
  }

  void settle() {}
  Ints sum(int cell) const { return sums_[cell]; }

 private:
  // A 16-bit lane holds this many sums of two products, each at most 2 * (2^Bits - 1) * 127.
  static constexpr int kCapacity = Bits == 8 ? 1 : 128 >> Bits;

  // Holding one step's weights takes fewer registers than holding its products.
  void add_two_steps(const Words (&weights)[Vectors], const Ints (&factors)[Vectors], const ActivationSlice* slices,
                     size_t column, int step) {
#pragma GCC unroll 24
    for (int cell = 0; cell < Vectors * Tokens; ++cell) {
      const int vector = cell % Vectors;
      if (step % 2 == 0) {
        held_[vector] = weights[vector];
        continue;
      }
      const int8_t* activations = slices[cell / Vectors].quants + column + 4 * step;
      const Halves both = Halves(byte_pairs(held_[vector], broadcast_word(activations - 4))) +
                          Halves(byte_pairs(weights[vector], broadcast_word(activations)));
      sums_[cell] = add_pair_products(sums_[cell], Ints(both), factors[vector]);
      pin(sums_[cell]);
    }
  }

  Ints sums_[Vectors * Tokens];
  Ints pending_[Vectors * Tokens] = {};
  Words held_[Vectors] = {};
};

}  // namespace khipu::cpu::KHIPU_ISA
