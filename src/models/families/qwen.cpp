// Qwen2 is Llama with biases on queries, keys and values. Qwen3 drops them, and normalises each query and key head.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe_qwen2(const Scope& model) {
  const Value embedded = embed_tokens(model);
  return decode(model, embedded, {.mixer = rotary_attention(model, Rope::Pairing::kHalves)});
}

Value describe_qwen3(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto attention = [&](const Scope& layer, Value input) {
    return attend(layer, rotate_heads(layer, normalise_heads(layer, project_heads(layer, input)), rotary));
  };
  return decode(model, embedded, {.mixer = attention});
}

void map_dense_keys(const Conversion& model, int usual_head_width) {
  const Settings& config = model.config();
  map_decoder_keys(model, {.feed_forward = 22016, .key_heads = 32, .head_width = usual_head_width, .context = 32768});
  map_rope(model);
  if (!config.flag_or("use_sliding_window", false)) return;
  map_window(model, /*usual=*/4096, config.has("max_window_layers") ? config.count_or_zero("max_window_layers") : 28);
}

void map_qwen3_tensors(const Conversion& model, const DecoderLayout& layout = {}) {
  for (const Conversion& layer : map_decoder_tensors(model, layout)) {
    layer.map({{"self_attn.q_norm", "attn_q_norm"}, {"self_attn.k_norm", "attn_k_norm"}});
  }
}

void map_qwen2(const Conversion& model) {
  map_dense_keys(model, /*usual_head_width=*/0);
  map_decoder_tensors(model);
}

void map_qwen3(const Conversion& model) {
  map_dense_keys(model, /*usual_head_width=*/128);
  map_qwen3_tensors(model);
}

void map_qwen3moe(const Conversion& model) {
  const Settings& config = model.config();
  map_decoder_keys(model, {.layers = 24, .width = 2048, .feed_forward = 6144, .key_heads = 4, .context = 32768});
  map_rope(model);
  if (config.flag_or("use_sliding_window", false)) map_window(model, /*usual=*/4096);
  map_expert_keys(model, /*usual_count=*/128, /*usual_used=*/8);
  model.set_count("expert_feed_forward_length", config.count_or("moe_intermediate_size", 768));
  model.set("expert_weights_norm", config.flag_or("norm_topk_prob", false));
  map_qwen3_tensors(model);
}

// Text has the same position on each of M-RoPE's axes, so what is left of Qwen3-VL is Qwen3.
void map_vision_language(const Conversion& checkpoint, const Conversion& model) {
  map_rope(model, {.theta = 5e5});
  map_rope_sections(model, {24, 20, 20});
  model.set_count("n_deepstack_layers",
                  static_cast<int>(checkpoint.config().items("vision_config.deepstack_visual_indexes")));
  map_qwen3_tensors(model, {.tied = is_tied(checkpoint, false)});
}

void map_qwen3vl(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  map_decoder_keys(model, {.feed_forward = 22016, .key_heads = 32, .head_width = 128, .context = 128000});
  map_vision_language(checkpoint, model);
}

void map_qwen3vlmoe(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  map_decoder_keys(
      model, {.layers = 24, .width = 2048, .feed_forward = 5632, .heads = 16, .key_heads = 16, .context = 128000});
  map_expert_keys(model, /*usual_count=*/60, /*usual_used=*/4);
  model.set_count("expert_feed_forward_length", model.config().count_or("moe_intermediate_size", 1408));
  map_vision_language(checkpoint, model);
}

}  // namespace

Family qwen2_family() { return {"qwen2", describe_qwen2, {{"qwen2", map_qwen2}}}; }
Family qwen3_family() { return {"qwen3", describe_qwen3, {{"qwen3", map_qwen3}}}; }
Family qwen3moe_family() { return {"qwen3moe", describe_qwen3, {{"qwen3_moe", map_qwen3moe}}}; }
Family qwen3vl_family() { return {"qwen3vl", describe_qwen3, {{"qwen3_vl", map_qwen3vl}}}; }
Family qwen3vlmoe_family() { return {"qwen3vlmoe", describe_qwen3, {{"qwen3_vl_moe", map_qwen3vlmoe}}}; }

}  // namespace khipu
