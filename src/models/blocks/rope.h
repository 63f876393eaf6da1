// Rotary positions: the frequencies of each kind of scaling, as transformers computes them.
#pragma once

#include <vector>

#include "models/scope.h"

namespace khipu {

// The divisor that marks a pair which does not turn.
inline constexpr float kStillPair = 1e30F;

struct RopeSettings {
  int channels = 0;  // how many of a head's leading channels turn
  double base = 10000;
  std::vector<float> divisors;  // of each pair's frequency (Llama 3, LongRoPE). May be empty
  double factor = 1;            // positions are squeezed by this
  double magnitude = 1;

  // YaRN spares the pairs that turn more than `beta_fast` times in the original context, squeezes those that turn less
  // than `beta_slow` times, and blends between them.
  double extrapolation = 0;  // how far the fast pairs are spared: 1 for YaRN, 0 for linear scaling
  int original_context = 0;
  double beta_fast = 32;
  double beta_slow = 1;
  bool round_ramp = true;  // the blend starts and ends at whole pairs
};

// What a family assumes where the file is silent.
struct UsualRope {
  int head_width = 0;  // the most channels that can turn. 0: a key head's
  double base = 10000;
};

// The file's settings, with the options laid over them.
RopeSettings rope_settings(const Scope& model, const UsualRope& usual = {});

// For window layers with a base of their own. They never see far, so neither scaling nor the options apply.
RopeSettings window_rope_settings(const Scope& model, const UsualRope& usual = {});

// Radians per position for each pair, before any scaling.
std::vector<float> plain_frequencies(double base, int channels);
RopeAngles rope_angles(const RopeSettings& settings);

// How much YaRN lengthens queries and keys.
double yarn_magnitude(double factor, double weight = 1);

// Angles in the plan, which all layers with these settings share.
struct Rotary {
  Value angles;
  Rope::Pairing pairing = Rope::Pairing::kHalves;
  int first_channel = 0;
};

Rotary add_rotary(const Scope& model, Rope::Pairing pairing, const RopeSettings& settings);
inline Rotary add_rotary(const Scope& model, Rope::Pairing pairing) {
  return add_rotary(model, pairing, rope_settings(model));
}

// `heads` holds them side by side.
Value rotate(const Scope& layer, Value heads, int head_width, const Rotary& rotary);

}  // namespace khipu
