// Attention in steps, which a family takes in its own order: project, normalise, rotate, attend.
#pragma once

#include <vector>

#include "models/blocks/rope.h"
#include "models/scope.h"

namespace khipu {

struct HeadSizes {
  int query_heads = 0;
  int key_heads = 0;  // also the value heads
  int key_width = 0;  // also a query's
  int value_width = 0;
};

HeadSizes head_sizes(const Scope& layer);

// Each value holds its heads side by side.
struct Heads {
  HeadSizes sizes;
  Value queries, keys, values;
};

// From attn_qkv, or from attn_q, attn_k and attn_v.
Heads project_heads(const Scope& layer, Value input);

// An RMS norm of each query and key head.
Heads normalise_heads(const Scope& layer, Heads heads);

Heads rotate_heads(const Scope& layer, Heads heads, const Rotary& rotary);

// Scores scaled by 1 / sqrt(key width), over the layer's sliding window if the file gives it one.
Attend usual_attend(const Scope& layer, const HeadSizes& sizes);

// Stores the keys and values in a new track, attends to it as `how` says, and projects through attn_output.
Value attend(const Scope& layer, const Heads& heads, Attend how);
inline Value attend(const Scope& layer, const Heads& heads) {
  return attend(layer, heads, usual_attend(layer, heads.sizes));
}

// The geometric sequence of "Train Short, Test Long" (Press et al., 2021), which ends at 2^-max_bias.
std::vector<float> alibi_slopes(int heads, double max_bias);

}  // namespace khipu
