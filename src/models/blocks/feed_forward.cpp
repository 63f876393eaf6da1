#include "models/blocks/feed_forward.h"

#include "compute/ops/experts.h"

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

Value feed_forward(const Scope& layer, Value input, Activation activation) {
  const Value inner = layer.add(layer.linear("ffn_up", input.width, layer.count("feed_forward_length")), {input});
  return project_down(layer, layer.add(Activate{activation}, {inner}), input.width);
}

Value gated_feed_forward(const Scope& layer, Value input, Activation activation) {
  const int inner = layer.count("feed_forward_length");
  GatedLinear gated{.activation = activation};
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

Value mixture_of_experts(const Scope& layer, Value input, Activation activation) {
  const int width = input.width;
  const int count = layer.count("expert_count");
  const int inner =
      layer.count(layer.has("expert_feed_forward_length") ? "expert_feed_forward_length" : "feed_forward_length");
  const bool is_fused = layer.has_module("ffn_gate_up_exps");
  const int stride = is_fused ? 2 * inner : inner;
  const Matrix gates = layer.matrix(is_fused ? "ffn_gate_up_exps" : "ffn_gate_exps", {width, stride, count});
  const Matrix ups = is_fused ? gates : layer.matrix("ffn_up_exps", {width, inner, count});
  const Matrix downs = layer.matrix("ffn_down_exps", {inner, width, count});

  Experts mixture{.used = layer.count("expert_used_count", count),
                  .renormalise = layer.flag_or("expert_weights_norm", true),
                  .activation = activation};
  for (int expert = 0; expert < count; ++expert) {
    mixture.experts.push_back({gates.slice_rows(expert * stride, inner),
                               ups.slice_rows((expert + 1) * stride - inner, inner),
                               downs.slice_rows(expert * width, width)});
  }
  const Value router_logits = layer.add(layer.linear("ffn_gate_inp", width, count), {input});
  return layer.add(std::move(mixture), {input, router_logits});
}

Value swiglu(const Scope& layer, Value input) {
  const bool is_dense = layer.count_or_zero("expert_count") == 0 || layer.has_module("ffn_up");
  return (is_dense ? gated_feed_forward : mixture_of_experts)(layer, input, Activation::kSilu);
}

}  // namespace khipu
