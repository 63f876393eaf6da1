// Ops that depend on a token's position.
#pragma once

#include <vector>

namespace khipu {

// magnitude * cos(position * frequency) for each frequency, then the sines. No input. Layers share one result.
struct RopeAngles {
  std::vector<float> frequencies;  // radians per position, one per pair of channels
  float magnitude = 1;
  int offset = 0;  // is added to the position
};

// Inputs: heads side by side, and RopeAngles. Rotates as many channels of each head as the angles cover.
// Stored keys can be shifted only if this is the last thing done to them.
struct Rope {
  enum class Pairing { kAdjacent, kHalves };
  int head_width = 0;
  Pairing pairing = Pairing::kHalves;
  int first_channel = 0;
};

// input * (1 + beta * ln(1 + floor((position + offset) / period))).
struct ScaleByPosition {
  float beta = 0;
  int period = 1;
  int offset = 0;

  float factor_at(int position) const;
};

}  // namespace khipu
