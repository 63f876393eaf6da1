#include "models/conversion/qwen_next_mapping.h"

#include <fmt/format.h>

#include "models/conversion/decoder_mapping.h"
#include "models/conversion/draft_mapping.h"
#include "models/conversion/rope_mapping.h"

namespace khipu {
namespace {

struct DeltaSizes {
  explicit DeltaSizes(const Settings& config)
      : key_heads(config.count_or("linear_num_key_heads", 16, kMaxHeads)),
        value_heads(config.count_or("linear_num_value_heads", 32, kMaxHeads)),
        key_width(config.count_or("linear_key_head_dim", 128, kMaxHeadWidth)),
        value_width(config.count_or("linear_value_head_dim", 128, kMaxHeadWidth)) {
    if (value_heads % key_heads != 0) config.fail_damaged("linear_num_key_heads", "a divisor of the value heads");
  }

  int keys() const { return key_heads * key_width; }
  int values() const { return value_heads * value_width; }

  int key_heads, value_heads, key_width, value_width;
};

// Returns which layers are recurrent.
std::vector<bool> map_keys(const Conversion& model, const DecoderDefaults& defaults) {
  const DeltaSizes sizes(model.config());
  map_decoder_keys(model, defaults);
  map_rope(model, {.share = 0.25});
  model.set_count("ssm.conv_kernel", model.config().count_or("linear_conv_kernel_dim", 4));
  model.set_count("ssm.state_size", sizes.key_width);
  model.set_count("ssm.group_count", sizes.key_heads);
  model.set_count("ssm.time_step_rank", sizes.value_heads);
  model.set_count("ssm.inner_size", sizes.values());

  const int period = model.config().count_or("full_attention_interval", 4);
  std::vector<bool> recurrent = window_layers(model, period, /*full_first=*/false, "linear_attention");
  model.set_count("full_attention_interval", period);
  model.set("attention.recurrent_layers", recurrent);
  return recurrent;
}

void map_routing(const Conversion& model, int usual_count, int usual_used) {
  const Settings& config = model.config();
  map_expert_keys(model, usual_count, usual_used);
  model.set_count("expert_feed_forward_length", config.count_or("moe_intermediate_size", 512));
  model.set_count("expert_shared_feed_forward_length", config.count_or("shared_expert_intermediate_size", 512));
}

// For each key head, in_proj_qkvz has its query, its key, the values that it serves, and their gates.
void map_grouped_projections(const Conversion& net) {
  const DeltaSizes sizes(net.config());
  const int served = sizes.values() / sizes.key_heads;
  const int period = 2 * sizes.key_width + 2 * served;
  const auto part = [&](int first, int count) {
    const Picking picking{.from = int64_t{period} * sizes.key_heads, .count = int64_t{count} * sizes.key_heads};
    return picked(picking, [=](int64_t row) { return row / count * period + first + row % count; })(
        net.take("in_proj_qkvz.weight"));
  };
  net.add("attn_qkv.weight", joined({part(0, sizes.key_width), part(sizes.key_width, sizes.key_width),
                                     part(2 * sizes.key_width, served)}));
  net.add("attn_gate.weight", part(period - served, served));
  net.map({{"in_proj_ba", "ssm_ba"}, {"conv1d", "ssm_conv1d", squeezed}, {"out_proj", "ssm_out"}});
  net.map_tensor("A_log", "ssm_a", negative_exp);
  net.map_tensor("dt_bias", "ssm_dt.bias");
}

// A checkpoint keeps together the value heads of one key head. Qwen3.5's GGUF files cycle through the key heads.
void map_tiled_projections(const Conversion& net) {
  const DeltaSizes sizes(net.config());
  const auto tiled = [&](int width, int skipped = 0, int axis = 0) {
    return picked({axis, skipped + int64_t{width} * sizes.value_heads}, [=](int64_t index) {
      if (index < skipped) return index;
      const int64_t head = (index - skipped) / width;
      const int64_t source = head % sizes.key_heads * (sizes.value_heads / sizes.key_heads) + head / sizes.key_heads;
      return index + (source - head) * width;
    });
  };
  const Transform after_keys = tiled(sizes.value_width, 2 * sizes.keys());
  net.map({{"in_proj_qkv", "attn_qkv", after_keys},
           {"in_proj_z", "attn_gate", tiled(sizes.value_width)},
           {"in_proj_a", "ssm_alpha", tiled(1)},
           {"in_proj_b", "ssm_beta", tiled(1)},
           {"conv1d", "ssm_conv1d", chain({squeezed, after_keys})},
           {"out_proj", "ssm_out", tiled(sizes.value_width, 0, /*axis=*/-1)}});
  net.map_tensor("A_log", "ssm_a", chain({negative_exp, tiled(1)}));
  net.map_tensor("dt_bias", "ssm_dt.bias", tiled(1));
}

// Every norm but the delta net's stores its weight less one.
void map_mixer(const Conversion& layer, bool is_recurrent, void (*map_projections)(const Conversion& net)) {
  if (is_recurrent) {
    map_projections(layer.under("linear_attn.", ""));
    layer.map({{"linear_attn.norm", "ssm_norm"}});
  } else {
    map_attention(layer);
    layer.map({{"self_attn.q_norm", "attn_q_norm", plus(1)}, {"self_attn.k_norm", "attn_k_norm", plus(1)}});
  }
}

// To where DeepSeek has it, and under its names.
void move_draft_layer(const Conversion& model, int trunk) {
  if (!model.has("mtp.layers.0.input_layernorm.weight")) return;
  for (const auto& [from, to] : {std::pair{"layers.0.", ""},
                                 {"fc.", "eh_proj."},
                                 {"pre_fc_norm_embedding.", "enorm."},
                                 {"pre_fc_norm_hidden.", "hnorm."},
                                 {"norm.", "shared_head.norm."}}) {
    model.replace_prefix(fmt::format("mtp.{}", from), fmt::format("layers.{}.{}", trunk, to));
  }
}

void map_tensors(const Conversion& checkpoint, const Conversion& model, const std::vector<bool>& recurrent,
                 void (*map_projections)(const Conversion& net)) {
  const auto mixer = [&](const Conversion& layer, int index) {
    map_mixer(layer, index < std::ssize(recurrent) && recurrent[index], map_projections);
  };
  move_draft_layer(model, static_cast<int>(recurrent.size()));
  const int trunk = count_draft_layers(model);
  const std::vector<Conversion> layers = map_decoder_tensors(model, {.feed_forward_norm = "post_attention_norm",
                                                                     .tied = is_tied(checkpoint, false),
                                                                     .norm = plus(1),
                                                                     .mixer = mixer});
  map_draft_ends(layers, trunk, plus(1));
}

constexpr DecoderDefaults kExpertDefaults{.layers = 48,
                                          .width = 2048,
                                          .feed_forward = 5632,
                                          .heads = 16,
                                          .key_heads = 2,
                                          .head_width = 256,
                                          .context = 32768};

}  // namespace

void map_qwen3next(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  const std::vector<bool> recurrent = map_keys(model, kExpertDefaults);
  map_routing(model, /*usual_count=*/512, /*usual_used=*/10);
  model.set("expert_weights_norm", model.config().flag_or("norm_topk_prob", true));
  map_tensors(checkpoint, model, recurrent, map_grouped_projections);
}

void map_qwen35(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  const std::vector<bool> recurrent =
      map_keys(model, {.feed_forward = 12288, .heads = 16, .key_heads = 4, .head_width = 256, .context = 32768});
  map_rope_sections(model, {11, 11, 10});
  map_tensors(checkpoint, model, recurrent, map_tiled_projections);
}

void map_qwen35moe(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  map_tensors(checkpoint, model, map_qwen35moe_keys(model, /*usual_experts=*/256, /*usual_used=*/8),
              map_tiled_projections);
}

std::vector<bool> map_qwen35moe_keys(const Conversion& model, int usual_experts, int usual_used) {
  DecoderDefaults defaults = kExpertDefaults;
  defaults.layers = 40;
  std::vector<bool> recurrent = map_keys(model, defaults);
  map_rope_sections(model, {11, 11, 10});
  map_routing(model, usual_experts, usual_used);
  return recurrent;
}

void map_qwen35_mixer(const Conversion& layer, bool is_recurrent) {
  map_mixer(layer, is_recurrent, map_tiled_projections);
}

}  // namespace khipu
