// Qwen3-Next and Qwen3.5: gated delta nets in most layers, and in the others attention whose result is gated.
#include <fmt/core.h>

#include "compute/ops/scans.h"
#include "models/blocks/convolution.h"
#include "models/blocks/decoder.h"
#include "models/blocks/delta_net.h"
#include "models/conversion/qwen_next_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

using Sharing = DeltaRule::Sharing;

bool is_recurrent(const Scope& layer) {
  if (layer.has("attention.recurrent_layers")) return layer.layer_flag("attention.recurrent_layers");
  return (layer.index() + 1) % layer.count_or("full_attention_interval", 4) != 0;
}

// attn_q holds each head's query, and then its gate.
Value gated_attention(const Scope& layer, Value input, const Rotary& rotary) {
  const HeadSizes sizes = head_sizes(layer);
  HeadSizes with_gates = sizes;
  with_gates.query_heads *= 2;
  Heads heads = project_heads(layer, input, with_gates);
  const Value both = heads.queries;
  heads.sizes = sizes;
  heads.queries = layer.add(Slice{0, sizes.key_width, sizes.query_heads}, {both});
  const Value mixed =
      mix_heads(layer, rotate_heads(layer, normalise_heads(layer, heads), rotary), usual_attend(layer, sizes));
  const Value gate = layer.add(Slice{sizes.key_width, sizes.key_width, sizes.query_heads}, {both});
  return project_output(layer, layer.add(Activate{Activation::kSigmoid}, {gate, mixed}));
}

DeltaRule delta_sizes(const Scope& layer, Sharing sharing) {
  const int inner = layer.count("ssm.inner_size");
  const int heads = layer.count("ssm.time_step_rank", kMaxHeads);
  const int key_heads = layer.count("ssm.group_count", kMaxHeads);
  if (inner % heads != 0) layer.fail_damaged("ssm.time_step_rank", fmt::format("a divisor of the {} channels", inner));
  if (heads % key_heads != 0) layer.fail_damaged("ssm.group_count", fmt::format("a divisor of the {} heads", heads));
  return {key_heads, heads, layer.count("ssm.state_size", kMaxHeadWidth), inner / heads, sharing};
}

Value delta_mixer(const Scope& layer, Value input, Sharing sharing) {
  const DeltaRule rule = delta_sizes(layer, sharing);
  const int keys = rule.key_heads * rule.key_width;
  const int values = rule.value_heads * rule.value_width;
  const auto project = [&](std::string_view name, int outputs) {
    return layer.add(layer.linear(name, input.width, outputs), {input});
  };
  // Channels [first, first + count) of a fused projection, as if it were not interleaved by key head.
  const auto part = [&](Value fused, int first, int count) {
    return layer.add(Slice{first / rule.key_heads, count / rule.key_heads, rule.key_heads}, {fused});
  };

  // The products come first, so that they run as one job. Only the first files of Qwen3-Next have ssm_in.
  const bool fuses_gate = layer.has_module("ssm_in");
  const bool fuses_rates = layer.has_module("ssm_ba");
  Value unmixed = fuses_gate ? project("ssm_in", 2 * keys + 2 * values) : project("attn_qkv", 2 * keys + values);
  DeltaInputs inputs;
  if (!fuses_gate) inputs.gate = project("attn_gate", values);
  if (fuses_rates) {
    const Value both = project("ssm_ba", 2 * rule.value_heads);
    inputs.raw_rates = part(both, 0, rule.value_heads);
    inputs.raw_steps = part(both, rule.value_heads, rule.value_heads);
  } else {
    inputs.raw_rates = project("ssm_beta", rule.value_heads);
    inputs.raw_steps = project("ssm_alpha", rule.value_heads);
  }
  if (fuses_gate) {
    inputs.gate = part(unmixed, 2 * keys + values, values);
    unmixed = layer.add(Concat{}, {part(unmixed, 0, keys), part(unmixed, keys, keys), part(unmixed, 2 * keys, values)});
  }

  const int taps = layer.count("ssm.conv_kernel", Convolve::kMaxTaps);
  const Value mixed = causal_convolution(layer, "ssm_conv1d", unmixed, taps, Activation::kSilu);
  inputs.queries = layer.add(Slice{0, keys}, {mixed});
  inputs.keys = layer.add(Slice{keys, keys}, {mixed});
  inputs.values = layer.add(Slice{2 * keys, values}, {mixed});
  return project_output(layer, delta_net(layer, rule, inputs), "ssm_out");
}

template <Sharing kSharing>
Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto mixer = [&](const Scope& layer, Value input) {
    return is_recurrent(layer) ? delta_mixer(layer, input, kSharing) : gated_attention(layer, input, rotary);
  };
  return decode(model, embedded, {.mixer = mixer, .feed_forward_norm = "post_attention_norm"});
}

}  // namespace

Family qwen3next_family() { return {"qwen3next", describe<Sharing::kConsecutive>, {{"qwen3_next", map_qwen3next}}}; }

Family qwen35_family() {
  return {"qwen35", describe<Sharing::kTiled>, {{"qwen3_5", map_qwen35}, {"qwen3_5_text", map_qwen35}}};
}

Family qwen35moe_family() {
  return {
      "qwen35moe", describe<Sharing::kTiled>, {{"qwen3_5_moe", map_qwen35moe}, {"qwen3_5_moe_text", map_qwen35moe}}};
}

}  // namespace khipu
