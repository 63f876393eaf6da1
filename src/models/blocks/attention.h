// Attention in steps, which a family takes in its own order: project, normalise, rotate, attend.
#pragma once

#include <string_view>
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

// The value of `key`, or else the model's width shared among the query heads.
int head_width(const Scope& layer, std::string_view key = "attention.key_length");

// Each value holds its heads side by side.
struct Heads {
  HeadSizes sizes;
  Value queries, keys, values;
};

// From attn_qkv, or from attn_q, attn_k and attn_v.
Heads project_heads(const Scope& layer, Value input, const HeadSizes& sizes);
inline Heads project_heads(const Scope& layer, Value input) { return project_heads(layer, input, head_sizes(layer)); }

// An RMS norm of each query and key head.
Heads normalise_heads(const Scope& layer, Heads heads);

Heads rotate_heads(const Scope& layer, Heads heads, const Rotary& rotary);

// What a family assumes where the file has no attention.sliding_window or no attention.sliding_window_pattern.
struct WindowRule {
  int size = 0;             // 0: no layer has a window
  int period = 0;           // one layer in each period sees everything. 0: all have the window
  bool full_first = false;  // that layer opens its period, rather than closing it
  Window::Kind kind = Window::Kind::kSliding;
};

// By the pattern alone, which is a flag for each layer or a period.
bool is_window_layer(const Scope& layer, const WindowRule& rule);
Window layer_window(const Scope& layer, const WindowRule& rule = {});

// By attention.rope_pattern. Without that key: the layers that have a window, or all if there is none.
bool is_rotary_layer(const Scope& layer, const WindowRule& rule);

// attention.scale, or else 1 / sqrt(key_width).
float score_scale(const Scope& layer, int key_width);

// Causal attention with that scale, over the layer's window.
Attend usual_attend(const Scope& layer, const HeadSizes& sizes, const WindowRule& rule = {});

// Appends the keys and values to a new track, and returns it.
int store_heads(const Scope& layer, const Heads& heads, Window retention, Track::Life life = Track::Life::kSequence);

// The rows that a layer reads in place of all: the result of a Select, and what its entries stand for.
struct Selection {
  Value lists;
  Gathering gathering;
};

// To the rows of `how.track`, or to those of them that are selected.
Value attend_to(const Scope& layer, Value queries, Attend how, const std::optional<Selection>& selection);
// mix_heads, for a layer that may select.
Value mix_selected_heads(const Scope& layer, const Heads& heads, const std::optional<Selection>& selection);
// Stores the keys and values, and attends to them as `how` says. The result has the heads side by side.
Value mix_heads(const Scope& layer, const Heads& heads, Attend how, Track::Life life = Track::Life::kSequence);

// Back to the model's width.
Value project_output(const Scope& layer, Value mixed, std::string_view name = "attn_output");

// mix_heads, then project_output.
Value attend(const Scope& layer, const Heads& heads, Attend how, Track::Life life = Track::Life::kSequence);
inline Value attend(const Scope& layer, const Heads& heads) {
  return attend(layer, heads, usual_attend(layer, heads.sizes));
}

// The geometric sequence of "Train Short, Test Long" (Press et al., 2021), which ends at 2^-max_bias.
std::vector<float> alibi_slopes(int heads, double max_bias);

}  // namespace khipu
