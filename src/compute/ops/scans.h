// Ops that fold a sequence's tokens into its state. `state` is what PlanBuilder::add_state gave for state_floats().
#pragma once

#include <cstddef>
#include <vector>

namespace khipu {

// A causal convolution of each channel by itself, over the last `taps` tokens.
struct Convolve {
  int taps = 0;
  std::vector<float> weights;  // [tap][channel], the oldest token's first
  std::vector<float> bias;     // may be empty
  size_t state = 0;

  size_t state_floats() const { return weights.size() / taps * (taps - 1); }
};

// Mamba's recurrence. Inputs: x (heads side by side), the step of each head, B and C (groups side by side).
// For each channel: state = exp(step * decay) * state + step * x * B, and the result is state . C + skip * x.
struct SelectiveScan {
  int heads = 0;
  int head_width = 0;  // 1 in Mamba 1
  int groups = 0;
  int state_width = 0;
  std::vector<float> decay;  // negative; [head], or [head][state_width]
  std::vector<float> skip;   // [head]
  size_t state = 0;

  size_t state_floats() const { return static_cast<size_t>(heads) * head_width * state_width; }
};

}  // namespace khipu
