// Ops that fold a sequence's tokens into its state. `state` is what PlanBuilder::add_state gave for state_floats().
// Saved states hold these floats as they lie, so their order is fixed.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "compute/ops/activation.h"

namespace khipu {

// A causal convolution of each channel by itself, over the last `taps` tokens. The state is [taps - 1][channel].
struct Convolve {
  static constexpr int kMaxTaps = 64;

  int taps = 0;
  std::vector<float> weights;  // [tap][channel], the oldest token's first
  std::vector<float> bias;     // may be empty
  std::optional<Activation> activation;
  size_t state = 0;

  size_t state_floats() const { return weights.size() / taps * (taps - 1); }
};

// Mamba's recurrence. Inputs: x (heads side by side), the step of each head, B and C (groups side by side).
// For each channel: state = exp(step * decay) * state + step * x * B, and the result is state . C + skip * x.
struct SelectiveScan {
  // The state is [group][strip][state_width][kStripChannels]. Zeros fill up a group's last strip.
  static constexpr int kStripChannels = 32;

  int heads = 0;
  int head_width = 0;  // 1 in Mamba 1
  int groups = 0;
  int state_width = 0;
  std::vector<float> decay;  // negative; [head], or [head][state_width]
  std::vector<float> skip;   // [head]
  size_t state = 0;

  int group_channels() const { return heads / groups * head_width; }
  int group_strips() const { return (group_channels() + kStripChannels - 1) / kStripChannels; }
  size_t strip_floats() const { return static_cast<size_t>(state_width) * kStripChannels; }
  size_t state_floats() const { return strip_floats() * group_strips() * groups; }
};

}  // namespace khipu
