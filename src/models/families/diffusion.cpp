// Dream and LLaDA: Qwen2 and Llama whose attention looks both ways, trained to tell what masks hide.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

template <Rope::Pairing kPairing>
Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, kPairing);
  const auto attention = [&](const Scope& layer, Value input) {
    const Heads heads = rotate_heads(layer, project_heads(layer, input), rotary);
    return attend(layer, heads, {.scale = score_scale(layer, heads.sizes.key_width)}, Track::Life::kStep);
  };
  return run_layers(model, embedded, {.mixer = attention});
}

void map_masking(const Conversion& model, int usual_mask) {
  model.set("attention.causal", false);
  model.set_whole("tokenizer.ggml.mask_token_id",
                  static_cast<uint32_t>(model.config().count_or("mask_token_id", usual_mask)));
}

void map_dream(const Conversion& model) {
  map_decoder_keys(model, {.feed_forward = 22016, .key_heads = 32, .context = 32768});
  map_rope(model);
  map_masking(model, /*usual_mask=*/151666);
  map_decoder_tensors(model);
}

// Its keys and tensors have OLMo's names.
void map_llada(const Conversion& model) {
  const Settings& config = model.config();
  if (config.text_or("block_type", "llama") != "llama") config.fail_unsupported("block_type");
  const int heads = config.count_or("n_heads", 32, kMaxHeads);
  const int key_heads = config.count_or("n_kv_heads", heads, kMaxHeads);
  map_decoder_keys(model, {.layers = config.count_or("n_layers", 32, kMaxLayers),
                           .width = config.count_or("d_model", 4096),
                           .feed_forward = config.count_or("mlp_hidden_size", 12288),
                           .heads = heads,
                           .key_heads = key_heads,
                           .context = config.count_or("max_sequence_length", 4096, kMaxContext),
                           .epsilon = 1e-5,
                           .activation_key = "activation_type"});
  map_rope(model);
  map_masking(model, /*usual_mask=*/126336);
  model.set_whole("diffusion.shift_logits", false);
  for (const char* prefix : {"model.", "transformer."}) model.drop_prefix(prefix);
  model.replace_prefix("ff_out.", "lm_head.");
  model.map_embeddings("wte", config.flag_or("weight_tying", false));
  model.map({{"ln_f", "output_norm"}});
  for (const Conversion& layer : model.layers("blocks")) {
    layer.map({{"attn_norm", "attn_norm"},
               {"q_proj", "attn_q", pair_adjacent(heads)},
               {"k_proj", "attn_k", pair_adjacent(key_heads)},
               {"v_proj", "attn_v"},
               {"attn_out", "attn_output"},
               {"ff_norm", "ffn_norm"},
               {"ff_proj", "ffn_gate"},
               {"up_proj", "ffn_up"},
               {"ff_out", "ffn_down"}});
  }
}

}  // namespace

Family dream_family() {
  return {"dream", describe<Rope::Pairing::kHalves>, {{"Dream", map_dream}}, Family::Output::kDenoising};
}

Family llada_family() {
  return {"llada", describe<Rope::Pairing::kAdjacent>, {{"llada", map_llada}}, Family::Output::kDenoising};
}

}  // namespace khipu
