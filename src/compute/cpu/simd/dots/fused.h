// Sums of products of bytes, where one instruction adds four products to each lane. The set supplies it as `dot`.
#pragma once

namespace khipu::cpu::KHIPU_ISA {

// Whether add() multiplies by its `factors`. Otherwise it ignores them, and the sums of a group are multiplied.
inline constexpr bool kDotsTakeFactors = false;
inline Ints as_factor(Ints sub_scale) { return sub_scale; }

// For some vectors of rows and some tokens; cell = token * Vectors + vector. Weights have `Bits` bits: see Shape.
template <int Bits, int Vectors, int Tokens>
class ByteDots {
 public:
  void start(int cell, Ints sum) { sums_[cell] = sum; }

  // Takes the four columns from `column + 4 * step` on. The steps come in order, and their number is a multiple of 4.
  void add(const Words (&weights)[Vectors], const Ints (&/*factors*/)[Vectors], const ActivationSlice* slices,
           size_t column, int step, int /*steps*/) {
#pragma GCC unroll 24
    for (int cell = 0; cell < Vectors * Tokens; ++cell) {
      sums_[cell] = dot(sums_[cell], weights[cell % Vectors], slices[cell / Vectors].quants + column, step);
    }
  }

  // GCC would put off the arithmetic until its result is used, and so gather a kernel's prefetches at the start.
  void settle() { pin(sums_[0]); }
  Ints sum(int cell) const { return sums_[cell]; }

 private:
  Ints sums_[Vectors * Tokens];
};

}  // namespace khipu::cpu::KHIPU_ISA
