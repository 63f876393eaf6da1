// As fused.h, with ARM's i8mm. One instruction multiplies 8 columns of two tokens by those of two rows, which is twice
// the work of a dot product.
#pragma once

namespace khipu::cpu::KHIPU_ISA {

inline constexpr bool kDotsTakeFactors = false;
inline Ints as_factor(Ints sub_scale) { return sub_scale; }

// Each pair of tokens and vector of rows has two squares: of rows 0 and 1, and of rows 2 and 3. A square holds the
// first token's two sums, and then the second's.
template <int Bits, int Vectors, int Tokens>
class ByteDots {
 public:
  // A token's start is the same for all rows.
  void start(int cell, Ints sum) {
    if constexpr (Tokens == 1) {
      squares_[cell] = sum;
    } else if (cell / Vectors % 2 == 0) {
      squares_[cell] = sum;
    } else {
      squares_[cell] = squares_[cell - Vectors] = __builtin_shufflevector(squares_[cell - Vectors], sum, 0, 1, 4, 5);
    }
  }

  void add(const Words (&weights)[Vectors], const Ints (&/*factors*/)[Vectors], const ActivationSlice* slices,
           size_t column, int step, int /*steps*/) {
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      if constexpr (Tokens == 1) {
        squares_[vector] = dot(squares_[vector], weights[vector], slices->quants + column, step);
      } else if (step % 2 == 0) {
        held_[vector] = weights[vector];
      } else {
        add_squares(vector, weights[vector], slices, column + 4 * (step - 1));
      }
    }
  }

  void settle() { pin(squares_[0]); }

  Ints sum(int cell) const {
    if constexpr (Tokens == 1) return squares_[cell];
    return cell / Vectors % 2 == 0 ? __builtin_shufflevector(squares_[cell], squares_[cell + Vectors], 0, 1, 4, 5)
                                   : __builtin_shufflevector(squares_[cell - Vectors], squares_[cell], 2, 3, 6, 7);
  }

 private:
  void add_squares(int vector, Words later, const ActivationSlice* slices, size_t column) {
    const Words rows[2] = {zip_low(held_[vector], later), zip_high(held_[vector], later)};
#pragma GCC unroll 8
    for (int token = 0; token < Tokens; ++token) {
      const ActivationSlice* pair = slices + token / 2 * 2;
      const int8x16_t both = vcombine_s8(vld1_s8(pair[0].quants + column), vld1_s8(pair[1].quants + column));
      Ints& square = squares_[token * Vectors + vector];
      square = Ints(vmmlaq_s32(int32x4_t(square), both, int8x16_t(rows[token % 2])));
    }
  }

  Ints squares_[Vectors * Tokens];
  Words held_[Vectors] = {};  // the weights of an even step
};

}  // namespace khipu::cpu::KHIPU_ISA
