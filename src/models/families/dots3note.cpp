// dots3-note: latent attention with a gate on each head. Most layers have a window, and sizes of their own. In the
// others, an indexer chooses the rows.
#include <cmath>

#include "models/blocks/decoder.h"
#include "models/blocks/indexer.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/indexer_mapping.h"
#include "models/conversion/latent_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/families/deepseek.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kAdjacent);
  const RopeSettings near{.channels = rope_settings(model).channels, .base = model.positive("rope.freq_base_swa")};
  const LatentAttention windowed{
      .rotary = add_rotary(model, Rope::Pairing::kAdjacent, near), .own_epsilon = true, .gated = true};
  LatentAttention indexed = windowed;
  indexed.rotary = rotary;
  indexed.select = [&](const Scope& layer, Value input, Value query_latent) {
    return select_rows(layer, input, query_latent, rotary);
  };
  const auto attention = [&](const Scope& layer, Value input) {
    return latent_attention(layer, input, layer_window(layer) == Window{} ? indexed : windowed);
  };
  return decode(model, embedded, {.mixer = attention, .feed_forward = deepseek_experts});
}

std::vector<bool> sliding_layers(const Conversion& model) {
  std::vector<bool> slides = window_layers(model, /*usual_period=*/0);
  if (model.config().has("layer_types")) return slides;
  for (size_t layer = 0; layer < slides.size(); ++layer) slides[layer] = layer >= 2 && layer % 4 != 1;
  return slides;
}

// The publisher's configs have keys that start with swa_, and transformers lists each layer's differences.
// Returns the number of heads in a layer with a window.
int map_window_keys(const Conversion& model, const std::vector<bool>& slides) {
  const Settings& config = model.config();
  const Settings listed = layer_overrides(config, static_cast<int>(std::ranges::find(slides, true) - slides.begin()));
  const auto size = [&](const std::string& key, int usual) {
    const int unlisted = config.has("per_layer_config") ? config.count_or(key, usual, kMaxHeadWidth) : usual;
    return config.count_or("swa_" + key, listed.count_or(key, unlisted, kMaxHeadWidth), kMaxHeadWidth);
  };
  const int rotary = model.written().count("rope.dimension_count");
  if (size("qk_rope_head_dim", rotary) != rotary) config.fail_unsupported("swa_qk_rope_head_dim");
  if (size("q_lora_rank", 1024) != model.written().count("attention.q_lora_rank")) {
    config.fail_unsupported("swa_q_lora_rank");
  }
  const int rank = size("kv_lora_rank", 1024);
  model.set_count("attention.kv_lora_rank_swa", rank);
  model.set_count("attention.key_length_swa", rank + rotary);
  model.set_count("attention.value_length_swa", rank);
  model.set_count("attention.key_length_mla_swa", size("qk_nope_head_dim", 192) + rotary);
  model.set_count("attention.value_length_mla_swa", size("v_head_dim", 128));
  model.set_count("attention.sliding_window",
                  config.count_or("sliding_window", config.count_or("sliding_window_size", 512)));
  model.set("attention.sliding_window_pattern", slides);
  map_window_rope(model, "swa_rope_theta", /*usual_theta=*/5e4);

  const int window_heads = size("num_attention_heads", 64);
  const int full_heads = model.written().count("attention.head_count");
  std::vector<int32_t> heads(slides.size());
  for (size_t layer = 0; layer < slides.size(); ++layer) heads[layer] = slides[layer] ? window_heads : full_heads;
  model.set("attention.head_count", heads);
  return window_heads;
}

// The latents are lengthened to the model's width, which GGUF files fold into their norms.
void fold_rescale(const Conversion& layer, std::string_view norm) {
  TensorRows& weights = *layer.added(norm);
  if (weights.shape.size() != 1 || !layer.config().flag_or("apply_mla_qkv_lora_rescale", true)) return;
  const double ratio = layer.written().count("embedding_length") / static_cast<double>(weights.shape[0]);
  weights = times(static_cast<float>(std::sqrt(ratio)))(weights);
}

void map(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  if (!model.config().flag_or("use_dsa", true)) model.config().fail_unsupported("use_dsa");
  map_decoder_keys(
      model, {.layers = 46, .width = 5120, .feed_forward = 13824, .heads = 128, .context = 524288, .epsilon = 1e-5});
  map_mixture_keys(model, {.count = 256, .used = 8, .width = 1536, .shared = 1, .dense_layers = 1});
  map_latent_keys(model, {.query_rank = 1024});
  model.set_count("attention.head_count_kv", 1);
  map_rope(
      model,
      {.theta = 8e7, .channels = model.written().count("rope.dimension_count"), .layer_type = "indexed_attention"});
  map_index_keys(model, /*usual_heads=*/64, /*usual_top_k=*/2048);
  const std::vector<bool> slides = sliding_layers(model);
  std::vector<bool> indexes = slides;
  indexes.flip();
  model.set("attention.indexer.types", indexes);
  const int full_heads = model.written().count("attention.head_count");
  const int window_heads = map_window_keys(model, slides);
  const auto mixer = [&](const Conversion& layer, int index) {
    map_latent_attention(layer, {slides[index] ? window_heads : full_heads, slides[index] ? "_swa" : ""});
    if (!slides[index]) map_lightning_indexer(layer);
    layer.map({{"self_attn.k_rope_only_layernorm", "attn_k_norm"}, {"self_attn.g_proj", "attn_gate"}});
    for (const char* norm : {"attn_q_a_norm.weight", "attn_kv_a_norm.weight"}) fold_rescale(layer, norm);
  };
  map_decoder_tensors(model, {.mixer = mixer});
  ignore_draft_layers(model);
}

}  // namespace

Family dots3note_family() { return {"dots3note", describe, {{"dots3_note", map}, {"dots3_note_text", map}}}; }

}  // namespace khipu
