// Gemma 4. Full layers have wider heads than window layers, and turn only part of them. The small models have an
// embedding for each layer and share rows, as Gemma 3n does. The mixture has experts beside each dense block.
#include <algorithm>
#include <cmath>
#include <string>

#include <fmt/format.h>

#include "models/blocks/draft_layer.h"
#include "models/blocks/experts.h"
#include "models/conversion/rope_mapping.h"
#include "models/families/gemma_sharing.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr int kPeriod = 6;

// The router reads the stream through a norm of its own.
Value experts(const Scope& layer, Value stream) {
  const int width = stream.width;
  const Affine gains{layer.values("ffn_gate_inp.scale", {width})};
  const Value routed = scaled(layer, layer.add(gains, {normalise_runs(layer, stream, width)}), 1 / std::sqrt(width));
  const Value logits = layer.add(layer.linear("ffn_gate_inp", width, layer.count("expert_count")), {routed});
  return routed_experts(layer, normalise(layer, "pre_ffw_norm_2", stream), logits,
                        {.activation = Activation::kGeluTanh});
}

Value feed_forward_blocks(const Scope& layer, Value stream) {
  const Value dense = gated_feed_forward(layer, normalise(layer, "ffn_norm", stream), Activation::kGeluTanh);
  if (!layer.has_module("ffn_gate_inp") && !layer.has_module("ffn_down_exps")) return dense;
  return layer.add(
      Add{}, {normalise(layer, "post_ffw_norm_1", dense), normalise(layer, "post_ffw_norm_2", experts(layer, stream))});
}

// Without `layer_embeddings`, `layer_width` is 0.
Value run_layers(const std::vector<Scope>& layers, Value stream, SharingAttention& attention,
                 Value layer_embeddings = {}, int layer_width = 0) {
  for (const Scope& layer : layers) {
    const auto add = [&](Value result) { stream = layer.add(Add{}, {stream, result}); };
    add(normalise(layer, "post_attention_norm", attention(layer, normalise(layer, "attn_norm", stream))));
    add(normalise(layer, "post_ffw_norm", feed_forward_blocks(layer, stream)));
    if (layer_width > 0) add(gate_layer_embedding(layer, stream, layer_embeddings, layer_width));
    if (layer.has_module("layer_output_scale"))
      stream = scaled(layer, stream, layer.weights("layer_output_scale", 1)[0]);
  }
  return normalise(layers.front().model(), "output_norm", stream);
}

// A narrow Gemma on top of the target, whose embeddings, last state and rows it reads. Its head can be searched by
// centroids, which only saves time: here every logit is computed.
void add_assistant(const Scope& model, const Scope& assistant, Value hidden, const SharingAttention& target) {
  if (assistant.count("embedding_length_out") != hidden.width) {
    assistant.fail_damaged("embedding_length_out",
                           fmt::format("{}, the width of the model that it drafts for", hidden.width));
  }
  const int width = assistant.count("embedding_length");
  assistant.ignore("masked_embd_");
  const DraftState state(model, hidden);
  const Value both = model.add(Concat{}, {embed_gemma_tokens(model), state.recall()});
  SharingAttention attention(assistant, target);
  const Value normed =
      run_layers(assistant.all_layers(), project(assistant, "nextn.pre_projection", both, width), attention);
  const Value logits = output_head(assistant, normed);
  state.finish(logits, project(assistant, "nextn.post_projection", normed, hidden.width), /*keeps_position=*/true);
}

Value describe(const Scope& model) {
  const int layer_width = model.count_or_zero("embedding_length_per_layer_input", kMaxHeadWidth);
  const Value embedded = embed_gemma_tokens(model);
  const Value layer_embeddings = layer_width > 0 ? embed_for_layers(model, embedded, layer_width) : Value();
  SharingAttention attention(model, kPeriod);
  const Value hidden = run_layers(model.layers(), embedded, attention, layer_embeddings, layer_width);
  const Value logits = output_head(model, hidden, {.soft_cap = soft_cap(model, "final_logit_softcapping", 0)});
  if (const std::optional<Scope> top = model.draft_top(); top && top->whole("") == "gemma4-assistant.") {
    add_assistant(model, *top, hidden, attention);
  }
  return logits;
}

// Older configs have keys for the full layers, and newer ones list each layer's differences.
void map_head_sizes(const Conversion& text, const std::vector<bool>& slides) {
  const Settings& config = text.config();
  const int window_width = text.written().count("attention.key_length");
  const int window_heads = text.written().count("attention.head_count_kv");
  const bool is_listed = config.has("per_layer_config") || config.is_null("per_layer_config");
  const bool has_own_heads = !is_listed && config.flag_or("attention_k_eq_v", false);
  const int full_heads = has_own_heads ? config.count_or("num_global_key_value_heads", window_heads) : window_heads;
  int full_width = is_listed ? window_width : config.count_or("global_head_dim", 512, kMaxHeadWidth);
  std::vector<int32_t> heads;
  for (int layer = 0; layer < std::ssize(slides); ++layer) {
    const Settings own = layer_overrides(config, layer);
    heads.push_back(own.count_or("num_key_value_heads", slides[layer] ? window_heads : full_heads));
    if (!slides[layer]) full_width = own.count_or("head_dim", full_width, kMaxHeadWidth);
  }
  if (std::ranges::count(heads, window_heads) != std::ssize(heads)) text.set("attention.head_count_kv", heads);
  for (const std::string key : {"attention.key_length", "attention.value_length"}) {
    text.set_count(key, full_width);
    text.set_count(key + "_swa", window_width);
  }
  text.set_count("rope.dimension_count_swa", window_width);
}

void map_positions(const Conversion& text) {
  RopeDefaults defaults{.theta = 1e6, .layer_type = "full_attention"};
  if (!text.config().has("rope_parameters")) {
    defaults.share = 0.25;
    defaults.type = "proportional";
  }
  map_rope(text, defaults);
  map_window_rope(text, "rope_local_base_freq", /*usual_theta=*/1e4);
}

void map_mixture(const Conversion& text, const std::vector<Conversion>& layers) {
  const Settings& config = text.config();
  const int count = config.count("num_experts");
  text.set_count("expert_count", count);
  text.set_count("expert_used_count", config.count("top_k_experts", count));
  text.set_count("expert_feed_forward_length", config.count("moe_intermediate_size"));
  for (const Conversion& layer : layers) {
    layer.map({{"router.proj", "ffn_gate_inp"},
               {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
               {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
               {"post_feedforward_layernorm_2", "post_ffw_norm_2"}});
    layer.map_tensor("router.scale", "ffn_gate_inp.scale");
    layer.map_tensor("router.per_expert_scale", "ffn_down_exps.scale");
    layer.map_tensor("experts.gate_up_proj", "ffn_gate_up_exps.weight");
    layer.map_tensor("experts.down_proj", "ffn_down_exps.weight");
  }
}

struct Defaults {
  int context = 0;
  int window = 0;
  int layer_width = 0;  // of each layer's embedding
  bool drafts = false;
};

void map_checkpoint(const Conversion& model, const Defaults& usual) {
  constexpr std::string_view kLayerWidth = "hidden_size_per_layer_input";
  const Conversion text = text_part(model);
  const Settings& config = text.config();
  if (config.text_or("use_bidirectional_attention", "") == "all")
    config.fail_unsupported("use_bidirectional_attention");
  DecoderDefaults defaults = gemma_defaults(usual.context);
  defaults.layers = 30;
  map_decoder_keys(text, defaults);
  std::vector<bool> slides = window_layers(text, kPeriod);
  slides.back() = false;  // as transformers forces it to be
  const int storing = map_sharing_keys(text, slides, usual.window, usual.drafts ? kAllShare : 0);
  map_head_sizes(text, slides);
  map_positions(text);
  map_logit_cap(text, "final_logit_softcapping", 0);
  if (config.flag_or("use_double_wide_mlp", false)) {
    std::vector<int32_t> widths(storing, text.written().count("feed_forward_length"));
    widths.resize(slides.size(), 2 * widths[0]);
    text.set("feed_forward_length", widths);
  }
  const bool is_stated = config.has(kLayerWidth) || config.is_null(kLayerWidth);
  const int layer_width = is_stated ? config.count_or_zero(kLayerWidth) : usual.layer_width;
  text.set_count("embedding_length_per_layer_input", layer_width);

  const std::vector<Conversion> layers = map_gemma_tensors(text, is_tied(model, true), unchanged);
  for (int index = 0; index < std::ssize(layers); ++index) {
    map_sharing_attention(layers[index], index < storing, !slides[index] && config.flag_or("attention_k_eq_v", false));
    layers[index].map_tensor("layer_scalar", "layer_output_scale.weight");
  }
  if (layer_width > 0) map_layer_embeddings(text, layers);
  if (config.flag_or("enable_moe_block", false)) map_mixture(text, layers);
}

void map(const Conversion& model) { map_checkpoint(model, {.context = 131072, .window = 512, .layer_width = 256}); }

// The same language model, in checkpoints that have no separate encoders for images and sound.
void map_unified(const Conversion& model) { map_checkpoint(model, {.context = 262144, .window = 1024}); }

void map_assistant(const Conversion& model) {
  map_checkpoint(model, {.context = 131072, .window = 512, .drafts = true});
  model.set_count("embedding_length_out", model.config().count_or("backbone_hidden_size", 1536));
  model.set_count("nextn_predict_layers", model.written().count("block_count"));
  model.map({{"pre_projection", "nextn.pre_projection"}, {"post_projection", "nextn.post_projection"}});
  model.ignore("masked_embedding.");
}

}  // namespace

Family gemma4_assistant_family() {
  return {"gemma4-assistant",
          nullptr,
          {{"gemma4_assistant", map_assistant}, {"gemma4_unified_assistant", map_assistant}},
          Family::Output::kDrafts};
}

Family gemma4_family() {
  return {
      "gemma4",
      describe,
      {{"gemma4_text", map}, {"gemma4", map}, {"gemma4_unified_text", map_unified}, {"gemma4_unified", map_unified}}};
}

}  // namespace khipu
