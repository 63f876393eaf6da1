#include "models/blocks/experts.h"

#include <fmt/core.h>

#include "models/blocks/feed_forward.h"

namespace khipu {
namespace {

Routing::Scores stated_scores(const Scope& layer, Routing::Scores usual) {
  switch (layer.count_or_zero("expert_gating_func")) {
    case 0:
      return usual;
    case 1:
      return Routing::Scores::kSoftmax;
    case 2:
      return Routing::Scores::kSigmoid;
    case 4:
      return Routing::Scores::kRootSoftplus;
    default:
      layer.fail_unsupported("expert_gating_func");
  }
}

Routing read_routing(const Scope& layer, int count, const Mixture& mixture) {
  Routing routing{.scores = stated_scores(layer, mixture.scores),
                  .renormalise = layer.flag_or("expert_weights_norm", mixture.renormalise),
                  .selection_bias = layer.bias("exp_probs_b", count)};
  if (const int groups = layer.count_or_zero("expert_group_count", count); groups > 1) {
    if (count % groups != 0) layer.fail_damaged("expert_group_count", fmt::format("a divisor of {} experts", count));
    routing.groups = groups;
    routing.groups_used = layer.count("expert_group_used_count", groups);
  }
  routing.used = layer.count("expert_used_count", count / routing.groups * routing.groups_used);
  layer.ignore("exp_probs_b_vl.");  // for the tokens of images
  if (layer.index() < layer.count_or_zero("hash_layer_count")) {
    routing.by_token = layer.integers("ffn_gate_tid2eid.weight", {routing.used, layer.vocabulary_size()});
  }
  if (layer.has_tensor("ffn_down_exps.scale")) routing.factors = layer.values("ffn_down_exps.scale", {count});
  if (const double scale = layer.number_or("expert_weights_scale", 0); scale != 0 && scale != 1) {
    routing.factors.resize(count, 1);
    for (float& factor : routing.factors) factor *= static_cast<float>(scale);
  }
  return routing;
}

// All the experts' projections of one kind, as one.
Linear stack(const Scope& layer, const std::string& name, int inputs, int outputs, int count) {
  Linear all{layer.matrix(name, {inputs, outputs, count}), {}};
  if (layer.has_tensor(name + ".bias")) all.bias = layer.values(name + ".bias", {outputs, count});
  return all;
}

// The shared experts are stored as one wide block.
Value shared_inner(const Scope& layer, Value input, const Mixture& mixture) {
  const int inner = layer.table("ffn_up_shexp", input.width).rows;
  Linear up = layer.linear("ffn_up_shexp", input.width, inner);
  if (!mixture.gated) return layer.add(Activate{mixture.activation}, {layer.add(std::move(up), {input})});
  return layer.add(GatedLinear{layer.linear("ffn_gate_shexp", input.width, inner), std::move(up), mixture.activation,
                               gate_limit(layer, "swiglu_clamp_shexp")},
                   {input});
}

}  // namespace

Value routed_experts(const Scope& layer, Value input, Value router_logits, const Mixture& mixture) {
  const int width = input.width;
  const int count = router_logits.width;
  const int inner =
      layer.count(layer.has("expert_feed_forward_length") ? "expert_feed_forward_length" : "feed_forward_length");
  Experts op{.routing = read_routing(layer, count, mixture),
             .activation = mixture.activation,
             .limit = gate_limit(layer, "swiglu_clamp_exp"),
             .gated = mixture.gated,
             .weighs_input = mixture.weighs_input};

  // A fused matrix has the gate's rows first.
  const bool is_fused = mixture.gated && layer.has_module("ffn_gate_up_exps");
  const int stride = is_fused ? 2 * inner : inner;
  const Linear ups = stack(layer, is_fused ? "ffn_gate_up_exps" : "ffn_up_exps", width, stride, count);
  const Linear gates = is_fused || !mixture.gated ? ups : stack(layer, "ffn_gate_exps", width, inner, count);
  const Linear downs = stack(layer, "ffn_down_exps", inner, width, count);
  for (int expert = 0; expert < count; ++expert) {
    op.experts.push_back({.gate = mixture.gated ? slice_outputs(gates, expert * stride, inner) : Linear(),
                          .up = slice_outputs(ups, (expert + 1) * stride - inner, inner),
                          .down = slice_outputs(downs, expert * width, width)});
  }
  return layer.add(std::move(op), {input, router_logits});
}

Value mixture_of_experts(const Scope& layer, Value input, const Mixture& mixture) {
  const bool has_shared = layer.has_module("ffn_up_shexp") || layer.has_module("ffn_down_shexp");
  const bool has_shared_gate = has_shared && layer.has_module("ffn_gate_inp_shexp");
  const bool is_latent = layer.count_or_zero("moe_latent_size") > 0;

  // The products of the input come first, so that they run as one job.
  const Value logits = project(layer, "ffn_gate_inp", input, layer.count("expert_count"));
  const Value narrowed = is_latent ? project(layer, "ffn_latent_down", input, layer.count("moe_latent_size")) : input;
  const Value shared_gate = has_shared_gate ? project(layer, "ffn_gate_inp_shexp", input, 1) : Value();
  const Value inner = has_shared ? shared_inner(layer, input, mixture) : Value();

  Value routed = routed_experts(layer, narrowed, logits, mixture);
  if (is_latent) routed = project(layer, "ffn_latent_up", routed, input.width);
  if (!has_shared) return routed;
  Value shared = project(layer, "ffn_down_shexp", inner, input.width);
  if (has_shared_gate)
    shared = layer.add(Multiply{}, {shared, layer.add(Activate{Activation::kSigmoid}, {shared_gate})});
  return layer.add(Add{}, {routed, shared});
}

std::function<Value(const Scope& layer, Value input)> dense_or_experts(const Mixture& mixture) {
  return [mixture](const Scope& layer, Value input) {
    if (layer.count_or_zero("expert_count") > 0 && !layer.has_module("ffn_up") && !layer.has_module("ffn_down")) {
      return mixture_of_experts(layer, input, mixture);
    }
    return (mixture.gated ? gated_feed_forward : feed_forward)(layer, input, mixture.activation);
  };
}

}  // namespace khipu
