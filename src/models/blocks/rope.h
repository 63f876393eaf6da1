// Rotary positions: the frequencies of each kind of scaling, as transformers computes them.
#pragma once

#include <vector>

#include "models/scope.h"

namespace khipu {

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
};

// The file's settings, with the options laid over them.
RopeSettings rope_settings(const Scope& model);

// Radians per position for each pair, before any scaling.
std::vector<float> plain_frequencies(double base, int channels);
RopeAngles rope_angles(const RopeSettings& settings);

// How much YaRN lengthens queries and keys.
double yarn_magnitude(double factor, double weight = 1);

// Angles in the plan, which all layers with these settings share.
struct Rotary {
  Value angles;
  Rope::Pairing pairing = Rope::Pairing::kHalves;
};

Rotary add_rotary(const Scope& model, Rope::Pairing pairing);

}  // namespace khipu
