// Granite: Llama with multipliers on the embeddings, the scores, each block's result and the logits. It may have
// experts beside a shared block, and Granite 4.0-H has Mamba 2 in most layers and no positions in the others.
#include <algorithm>

#include "models/blocks/decoder.h"
#include "models/blocks/state_space.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/conversion/state_space_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

// llama.cpp reads this key as the switch for RoPE.
constexpr std::string_view kUsesRope = "rope.scaling.finetuned";

// To llama.cpp, 0 means that there is none.
double multiplier(const Scope& model, std::string_view key) {
  return model.number_or(key, 0) == 0 ? 1 : model.positive(key);
}

Value describe(const Scope& model) {
  // Given embeddings are scaled too.
  const Value embedded = scaled(model, embed_tokens(model), multiplier(model, "embedding_scale"));
  Block attention = [](const Scope& layer, Value input) { return attend(layer, project_heads(layer, input)); };
  if (model.flag_or(kUsesRope, true)) attention = rotary_attention(model, Rope::Pairing::kAdjacent);
  const auto mixer = [&](const Scope& layer, Value input) {
    const bool scans = layer.has("attention.head_count_kv") && layer.count_or_zero("attention.head_count_kv") == 0;
    return scans ? mamba2_mixer(layer, input) : attention(layer, input);
  };
  return decode(model, embedded,
                {.mixer = mixer,
                 .residual_scale = multiplier(model, "residual_scale"),
                 .logits = {.scale = 1 / multiplier(model, "logit_scale")}});
}

void map_keys(const Conversion& model) {
  const Settings& config = model.config();
  map_decoder_keys(model, {});
  map_rope(model);
  model.set_number("attention.scale", config.positive_or("attention_multiplier", 1));
  model.set_number("embedding_scale", config.positive_or("embedding_multiplier", 1));
  model.set_number("residual_scale", config.positive_or("residual_multiplier", 1));
  model.set_number("logit_scale", config.positive_or("logits_scaling", 1));
}

bool has_experts(const Settings& config) {
  return !config.has("num_local_experts") || config.count_or_zero("num_local_experts") > 0;
}

// Without experts, the shared block is the layer's one feed-forward block.
void map_mixture_sizes(const Conversion& model, int shared_width) {
  if (shared_width > 0) model.set_count("expert_shared_feed_forward_length", shared_width);
  if (has_experts(model.config())) return map_expert_keys(model, /*usual_count=*/8, /*usual_used=*/2);
  model.set_count("expert_count", 0);
  model.set_count("expert_used_count", 0);
  model.set_count("feed_forward_length", shared_width);
}

void map_mixture(const Conversion& layer, int /*index*/) {
  const bool routed = has_experts(layer.config());
  if (routed && layer.has("block_sparse_moe.input_linear.weight")) {
    layer.map({{"block_sparse_moe.router.layer", "ffn_gate_inp"},
               {"block_sparse_moe.input_linear", "ffn_gate_exps", part_of_each(0, 2)},
               {"block_sparse_moe.input_linear", "ffn_up_exps", part_of_each(1, 2)},
               {"block_sparse_moe.output_linear", "ffn_down_exps"}});
  } else if (routed) {
    map_experts(layer, "block_sparse_moe");
  }
  const int shared = layer.written().count_or_zero("expert_shared_feed_forward_length");
  if (shared == 0) return;
  const std::string suffix = routed ? "_shexp" : "";
  layer.map({{"shared_mlp.input_linear", "ffn_gate" + suffix, sliced(0, 0, shared)},
             {"shared_mlp.input_linear", "ffn_up" + suffix, sliced(0, shared, shared)},
             {"shared_mlp.output_linear", "ffn_down" + suffix}});
}

void map_dense(const Conversion& model) {
  map_keys(model);
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent});
}

void map_routed(const Conversion& model) {
  map_keys(model);
  map_mixture_sizes(model, model.config().count_or_zero("shared_intermediate_size"));
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent, .feed_forward = map_mixture});
}

std::vector<bool> attention_layers(const Settings& config) {
  const int count = config.count_or("num_hidden_layers", 32, kMaxLayers);
  const char* key = config.has("layers_block_type") ? "layers_block_type" : "layer_types";
  std::vector<bool> attends;
  for (const std::string& type : config.has(key) ? config.array<std::string>(key, count) : std::vector<std::string>()) {
    attends.push_back(type == "attention" || type == "full_attention");
    if (!attends.back() && type != "mamba" && type != "linear_attention") config.fail_unsupported(key);
  }
  attends.resize(count, false);
  return attends;
}

void map_hybrid(const Conversion& model) {
  const Settings& config = model.config();
  const std::vector<bool> attends = attention_layers(config);
  const bool uses_rope = config.text_or("position_embedding_type", "nope") == "rope";
  map_keys(model);
  map_mixture_sizes(model, config.count_or("shared_intermediate_size", 1024));
  map_mamba2_keys(model, hybrid_mamba2_sizes(config, expanded_width(model, "mamba_expand")));
  map_attention_layers(model, attends);
  model.set(kUsesRope, uses_rope);
  if (!uses_rope) model.set_count("context_length", kUnboundedContext);
  const auto mixer = [&](const Conversion& layer, int index) {
    attends[index] ? map_attention(layer, Rope::Pairing::kAdjacent) : map_mamba2_mixer(layer, "mamba");
  };
  map_decoder_tensors(model, {.mixer = mixer, .feed_forward = map_mixture});
}

// Granite 4.0 Micro has the hybrid's config, with attention in every layer and no experts.
bool is_plain(const Conversion& model) {
  const std::vector<bool> attends = attention_layers(model.config());
  return std::ranges::count(attends, false) == 0 && !has_experts(model.config());
}

}  // namespace

Family granite_family() {
  return {"granite", describe, {{"granite", map_dense}, {"granitemoehybrid", map_hybrid, is_plain}}};
}

Family granitemoe_family() {
  return {"granitemoe", describe, {{"granitemoe", map_routed}, {"granitemoeshared", map_routed}}};
}

Family granitehybrid_family() { return {"granitehybrid", describe, {{"granitemoehybrid", map_hybrid}}}; }

}  // namespace khipu
