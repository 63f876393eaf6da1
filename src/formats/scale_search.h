// Finds the scale, and perhaps the offset, at which a type's levels best fit a group of values. Only for quantize.cpp.
//
// A search tries several ways to stretch the levels over the values. For each it rounds the values, and then solves by
// least squares for the line that suits those roundings. All values count alike: giving large ones more weight raised
// the KL divergence of real models. NaN and infinity give meaningless codes, but no fault.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "base/bytes.h"
#include "formats/codebooks.h"

namespace khipu {

// The vectors that every 64-bit CPU has, so that all machines write the same bytes.
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline Floats all_lanes(float value) { return Floats{value, value, value, value}; }
inline float sum_lanes(Floats four) { return (four[0] + four[1]) + (four[2] + four[3]); }
// A NaN in `four` gives `bound`.
#ifdef __SSE__
// The same as below, for which GCC spends four instructions.
inline Floats higher(Floats four, Floats bound) { return __builtin_ia32_maxps(four, bound); }
inline Floats lower(Floats four, Floats bound) { return __builtin_ia32_minps(four, bound); }
#else
inline Floats higher(Floats four, Floats bound) { return four > bound ? four : bound; }
inline Floats lower(Floats four, Floats bound) { return four < bound ? four : bound; }
#endif
inline Floats clamp_lanes(Floats four, float low, float high) {
  return lower(higher(four, all_lanes(low)), all_lanes(high));
}
// Floats near 1.5 * 2^23 are 1 apart, so the addition does the rounding.
inline Floats round_lanes(Floats four, float low, float high) {
  return (clamp_lanes(four, low, high) + 0x1.8p23F) - 0x1.8p23F;
}

inline int nearest_integer(float value, int low, int high) {
  return static_cast<int>(round_lanes(all_lanes(value), low, high)[0]);
}
inline float reciprocal(float value) { return value == 0 ? 0 : 1 / value; }

// The smallest 16-bit floats are 2^-24 apart. A block's scale that is rounded down among them would leave its largest
// groups out of the sub-scales' reach.
inline float away_from_underflow(float scale) {
  return std::abs(scale) < 0x1p-14F ? std::copysign(std::ceil(std::abs(scale) * 0x1p24F) * 0x1p-24F, scale) : scale;
}

// value = scale * level + offset.
struct Line {
  float scale = 0;
  float offset = 0;
};

template <class Choice>
struct Best {
  Choice choice;
  float error = kInfinity;

  void offer(const Choice& other, float other_error) {
    if (other_error < error) *this = {other, other_error};
  }
};

// The integers from `Lowest` up.
template <int Bits, int Lowest>
struct IntegerLevels {
  static constexpr int kBits = Bits;
  static constexpr bool kHasOffset = Lowest == 0;
  static constexpr float kLowest = Lowest;
  static constexpr float kHighest = Lowest + (1 << Bits) - 1;
  static constexpr float kOuterGap = 1;  // between the outermost levels

  static Floats nearest(Floats four) { return round_lanes(four, kLowest, kHighest); }
  static Ints codes(Floats four) { return __builtin_convertvector(nearest(four), Ints) - Lowest; }
};

template <int Bits>
using EvenLevels = IntegerLevels<Bits, -(1 << (Bits - 1))>;
template <int Bits>
using OffsetLevels = IntegerLevels<Bits, 0>;

struct Iq4Levels {
  static constexpr int kBits = 4;
  static constexpr bool kHasOffset = false;
  static constexpr float kLowest = kIq4Values[0];
  static constexpr float kHighest = kIq4Values[15];
  static constexpr float kOuterGap = kIq4Values[1] - kIq4Values[0];

  // The nearest level changes only at multiples of a half, so a table of halves finds it.
  struct Nearest {
    float level;
    int32_t code;
  };
  static constexpr auto kByHalves = [] {
    std::array<Nearest, 2 * (kIq4Values[15] - kIq4Values[0]) + 1> table{};
    int code = 0;
    for (int half = 0; half < static_cast<int>(table.size()); ++half) {
      if (code < 15 && half + 2 * kIq4Values[0] >= kIq4Values[code] + kIq4Values[code + 1]) ++code;
      table[half] = {static_cast<float>(kIq4Values[code]), code};
    }
    return table;
  }();

  static Ints halves(Floats four) {
    return __builtin_convertvector((clamp_lanes(four, kLowest, kHighest) - kLowest) * 2, Ints);
  }
  static Floats nearest(Floats four) {
    const Ints at = halves(four);
    return Floats{kByHalves[at[0]].level, kByHalves[at[1]].level, kByHalves[at[2]].level, kByHalves[at[3]].level};
  }
  static Ints codes(Floats four) {
    const Ints at = halves(four);
    return Ints{kByHalves[at[0]].code, kByHalves[at[1]].code, kByHalves[at[2]].code, kByHalves[at[3]].code};
  }
};

// A quick search makes about a quarter of the attempts, for an error that is a few percent larger.
enum class Effort { kQuick, kThorough };

template <class Levels, int Size, Effort Search = Effort::kThorough>
class Group {
 public:
  Group() = default;
  explicit Group(const float* values) : values_(load_unaligned<Lanes>(values)) {
    Floats low = values_[0];
    Floats high = values_[0];
    for (const Floats four : values_) {
      low = lower(four, low);
      high = higher(four, high);
    }
    low_ = std::min({low[0], low[1], low[2], low[3]});
    high_ = std::max({high[0], high[1], high[2], high[3]});
  }

  Line search([[maybe_unused]] float highest_offset = kInfinity) const {
    if constexpr (Levels::kHasOffset) {
      return search_with_offset(highest_offset);
    } else {
      return search_scale();
    }
  }

  // With no search: the one that puts the largest value on the level that reaches furthest.
  float widest_scale() const { return (-low_ > high_ ? low_ : high_) / Levels::kLowest; }

  // Squared, with each value at its nearest level.
  float error(Line line) const {
    const float inverse = reciprocal(line.scale);
    Floats total = {};
    for (int i = 0; i < kLanes; ++i) {
      const Floats shifted = values_[i] - line.offset;
      const Floats miss = shifted - line.scale * Levels::nearest(shifted * inverse);
      total += miss * miss;
    }
    return sum_lanes(total);
  }

  void encode(Line line, uint8_t* codes) const {
    const float inverse = reciprocal(line.scale);
    for (const Floats four : values_) {
      const Ints found = Levels::codes((four - line.offset) * inverse);
      for (int lane = 0; lane < 4; ++lane) *codes++ = found[lane];
    }
  }

 private:
  static constexpr int kLanes = Size / 4;
  using Lanes = std::array<Floats, kLanes>;

  // Sums over the values, less the line's offset, and their nearest levels.
  struct Sums {
    float levels, squares, products;
  };
  Sums sums(float inverse_scale, float offset) const {
    Floats levels = {};
    Floats squares = {};
    Floats products = {};
    for (int i = 0; i < kLanes; ++i) {
      const Floats shifted = values_[i] - offset;
      const Floats level = Levels::nearest(shifted * inverse_scale);
      levels += level;
      squares += level * level;
      products += level * shifted;
    }
    return {sum_lanes(levels), sum_lanes(squares), sum_lanes(products)};
  }

  // The levels reach further on one side, so the sign of the scale is part of the search.
  Line search_scale() const {
    const float extreme = -low_ > high_ ? low_ : high_;
    const float inverse = reciprocal(extreme);
    Best<Line> best{{extreme / Levels::kLowest}};
    const auto attempt = [&](float level_of_extreme) {
      const Sums found = sums(level_of_extreme * inverse, 0);
      const float scale = found.products / found.squares;
      best.offer({scale}, -scale * found.products);  // the error, less a constant
    };
    constexpr float kStep = Levels::kOuterGap / 4;
    if constexpr (Search == Effort::kQuick) {
      for (const int step : {0, -2, 2}) attempt(Levels::kLowest + step * kStep);
      attempt(Levels::kHighest);
    } else {
      // Fine levels have more to gain from a lucky fit than they lose by leaving the outermost ones unused.
      constexpr int kInwardSteps = Levels::kBits == 4 ? 4 : 16;
      for (int step = -3; step <= kInwardSteps; ++step) attempt(Levels::kLowest + step * kStep);
      for (int step = -2; step <= 2; ++step) attempt(Levels::kHighest + step * kStep);
    }
    return best.choice;
  }

  Line search_with_offset(float highest_offset) const {
    const float low = std::min(low_, highest_offset);
    const float gap = (high_ - low) / Levels::kHighest;
    if (gap == 0) return {0, low};
    Floats total = {};
    for (const Floats four : values_) total += four - low;
    const float mean = low + sum_lanes(total) / Size;

    Best<Line> best{{gap, low}};
    const auto attempt = [&](Line line) {
      const Sums found = sums(1 / line.scale, line.offset);
      const float mean_level = found.levels / Size;
      const float covariance = found.products - found.levels * (mean - line.offset);
      const float variance = found.squares - found.levels * mean_level;
      if (variance < 0.25F) return;  // all on one level, but for rounding errors
      const float free_scale = covariance / variance;
      const float free_offset = mean - free_scale * mean_level;
      const float offset = std::min(free_offset, highest_offset);
      const float shift = free_offset - offset;
      const float scale = free_scale + shift * found.levels / found.squares;
      const float cost_of_shift = shift * shift * Size * variance / found.squares;
      best.offer({scale, offset}, cost_of_shift - free_scale * covariance);  // the error, less a constant
    };
    // Each end of the range moves in or out by a part of a gap.
    constexpr std::array kInsets = {0.0F, 0.3F, -0.3F, 0.6F};
    const auto insets = std::span(kInsets).first(Search == Effort::kQuick ? 2 : 4);
    for (const float below : insets) {
      for (const float above : insets) attempt({gap * (1 - (below + above) / Levels::kHighest), low + below * gap});
    }
    if (Search == Effort::kThorough) attempt(best.choice);
    return best.choice;
  }

  Lanes values_;
  float low_;
  float high_;
};

}  // namespace khipu
