#include "models/blocks/feed_forward.h"

#include <cmath>

#include "models/blocks/experts.h"

namespace khipu {
namespace {

Value project_down(const Scope& layer, Value inner, int width) {
  return layer.add(layer.linear("ffn_down", inner.width, width), {inner});
}

// A fused matrix is told by its size, so that a file which has lost ffn_gate is told so.
bool has_fused_gate(const Scope& layer, int width, int inner) {
  return !layer.has_module("ffn_gate") && layer.table("ffn_up", width).rows != inner;
}

}  // namespace

float gate_limit(const Scope& layer, std::string_view key) {
  const float limit = layer.layer_item(key, 0.0F);
  if (std::isnan(limit) || limit < 0) layer.fail_damaged(key, "zero or a positive number");
  return limit;
}

Value feed_forward(const Scope& layer, Value input, Activation activation) {
  const Value inner = layer.add(layer.linear("ffn_up", input.width, layer.count("feed_forward_length")), {input});
  return project_down(layer, layer.add(Activate{activation}, {inner}), input.width);
}

Value gated_feed_forward(const Scope& layer, Value input, Activation activation) {
  const int inner = layer.count("feed_forward_length");
  GatedLinear gated{.activation = activation, .limit = gate_limit(layer, "swiglu_clamp_shexp")};
  if (has_fused_gate(layer, input.width, inner)) {
    const Linear fused = layer.linear("ffn_up", input.width, 2 * inner);
    gated.gate = slice_outputs(fused, 0, inner);
    gated.up = slice_outputs(fused, inner, inner);
  } else {
    gated.gate = layer.linear("ffn_gate", input.width, inner);
    gated.up = layer.linear("ffn_up", input.width, inner);
  }
  return project_down(layer, layer.add(std::move(gated), {input}), input.width);
}

Value swiglu(const Scope& layer, Value input) { return dense_or_experts({})(layer, input); }

}  // namespace khipu
