// Qwen3-Next and Qwen3.5: gated delta nets in most layers, and in the others attention whose result is gated.
#include <fmt/core.h>

#include "models/families/qwen_next.h"

#include <tuple>

#include "compute/ops/scans.h"
#include "models/blocks/convolution.h"
#include "models/blocks/decoder.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/draft_layer.h"
#include "models/conversion/qwen_next_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

using Sharing = DeltaRule::Sharing;

DeltaRule delta_sizes(const Scope& layer, Sharing sharing) {
  const int inner = layer.count("ssm.inner_size");
  const int heads = layer.count("ssm.time_step_rank", kMaxHeads);
  const int key_heads = layer.count("ssm.group_count", kMaxHeads);
  if (inner % heads != 0) layer.fail_damaged("ssm.time_step_rank", fmt::format("a divisor of the {} channels", inner));
  if (heads % key_heads != 0) layer.fail_damaged("ssm.group_count", fmt::format("a divisor of the {} heads", heads));
  return {key_heads, heads, layer.count("ssm.state_size", kMaxHeadWidth), inner / heads, sharing};
}

template <Sharing kSharing>
Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto mixer = [&](const Scope& layer, Value input) {
    return is_recurrent(layer) ? delta_mixer(layer, input, kSharing) : gated_attention(layer, input, rotary);
  };
  const Decoder trunk{.mixer = mixer, .feed_forward_norm = "post_attention_norm"};
  Decoder draft = trunk;
  draft.mixer = [&](const Scope& layer, Value input) { return gated_attention(layer, input, rotary); };
  return decode_and_draft(model, embedded, trunk, draft);
}

}  // namespace

bool is_recurrent(const Scope& layer) {
  if (layer.has("attention.recurrent_layers")) return layer.layer_flag("attention.recurrent_layers");
  return (layer.index() + 1) % layer.count_or("full_attention_interval", 4) != 0;
}

Value gated_attention(const Scope& layer, Value input, const Rotary& rotary,
                      const std::optional<Selection>& selection) {
  const HeadSizes sizes = head_sizes(layer);
  HeadSizes with_gates = sizes;
  with_gates.query_heads *= 2;
  Heads heads = project_heads(layer, input, with_gates);
  const Value both = heads.queries;
  heads.sizes = sizes;
  heads.queries = layer.add(Slice{0, sizes.key_width, sizes.query_heads}, {both});
  const Value mixed = mix_selected_heads(layer, rotate_heads(layer, normalise_heads(layer, heads), rotary), selection);
  const Value gate = layer.add(Slice{sizes.key_width, sizes.key_width, sizes.query_heads}, {both});
  return project_output(layer, layer.add(Activate{Activation::kSigmoid}, {gate, mixed}));
}

Value delta_mixer(const Scope& layer, Value input, Sharing sharing, Activation gate_activation) {
  const DeltaRule rule = delta_sizes(layer, sharing);
  const int keys = rule.key_heads * rule.key_width;
  const int values = rule.value_heads * rule.value_width;
  // Channels [first, first + count) of a fused projection, as if it were not interleaved by key head.
  const auto part = [&](Value fused, int first, int count) {
    return layer.add(Slice{first / rule.key_heads, count / rule.key_heads, rule.key_heads}, {fused});
  };

  // The products come first, so that they run as one job. Only the first files of Qwen3-Next have ssm_in.
  const bool fuses_gate = layer.has_module("ssm_in");
  const bool fuses_rates = layer.has_module("ssm_ba");
  DeltaInputs inputs{.gate_activation = gate_activation};
  Value unmixed;
  if (fuses_gate) {
    unmixed = project(layer, "ssm_in", input, 2 * keys + 2 * values);
  } else {
    std::tie(unmixed, inputs.gate) =
        project_pair(layer, "attn_qkv_gate", input, {"attn_qkv", 2 * keys + values}, {"attn_gate", values});
  }
  if (fuses_rates) {
    const Value both = project(layer, "ssm_ba", input, 2 * rule.value_heads);
    inputs.raw_rates = part(both, 0, rule.value_heads);
    inputs.raw_steps = part(both, rule.value_heads, rule.value_heads);
  } else {
    std::tie(inputs.raw_rates, inputs.raw_steps) =
        project_pair(layer, "ssm_beta_alpha", input, {"ssm_beta", rule.value_heads}, {"ssm_alpha", rule.value_heads});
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

Family qwen3next_family() { return {"qwen3next", describe<Sharing::kConsecutive>, {{"qwen3_next", map_qwen3next}}}; }

Family qwen35_family() {
  return {"qwen35", describe<Sharing::kTiled>, {{"qwen3_5", map_qwen35}, {"qwen3_5_text", map_qwen35}}};
}

Family qwen35moe_family() {
  return {
      "qwen35moe", describe<Sharing::kTiled>, {{"qwen3_5_moe", map_qwen35moe}, {"qwen3_5_moe_text", map_qwen35moe}}};
}

}  // namespace khipu
