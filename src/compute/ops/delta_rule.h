#pragma once

#include <cstddef>

namespace khipu {

// The gated delta rule. Inputs, heads side by side: queries, keys, values, log decays (one for each value head, or for
// each of its key channels), and a rate for each value head. For each value head, with S of [key_width][value_width]:
// S = exp(log decay) * S; S += key x (rate * (value - key . S)); and the result is query . S.
//
// The columns of S do not affect each other, so it is kept in strips of 16 that can each be advanced alone. The state
// is [value head][strip][key channel][16], with zeros past the last value channel. Saved states hold it so.
struct DeltaRule {
  static constexpr int kStripWidth = 16;

  // Which key head serves value head v, where g value heads share each of H key heads.
  enum class Sharing { kConsecutive /* v / g */, kTiled /* v % H */ };
  int key_heads = 0;
  int value_heads = 0;
  int key_width = 0;
  int value_width = 0;
  Sharing sharing = Sharing::kConsecutive;
  size_t state = 0;  // what PlanBuilder::add_state gave for state_floats()

  constexpr int key_head_of(int value_head) const {
    return sharing == Sharing::kTiled ? value_head % key_heads : value_head / (value_heads / key_heads);
  }
  constexpr size_t head_floats() const {
    return static_cast<size_t>((value_width + kStripWidth - 1) / kStripWidth) * kStripWidth * key_width;
  }
  size_t state_floats() const { return value_heads * head_floats(); }
};

}  // namespace khipu
