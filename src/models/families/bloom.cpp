// BLOOM: GPT-2's layers, with a norm after the embedding, and ALiBi in place of positions.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value attention(const Scope& layer, Value input) {
  const Heads heads = project_heads(layer, input);
  Attend how = usual_attend(layer, heads.sizes);
  how.alibi_slopes = alibi_slopes(heads.sizes.query_heads, /*max_bias=*/8);
  return attend(layer, heads, how);
}

Value describe(const Scope& model) {
  const Value tokens = embed_tokens(model);
  const Value embedded = model.add(norm(model, Norm::Kind::kLayer, "token_embd_norm", tokens.width), {tokens});
  return decode(model, embedded, {.mixer = attention, .feed_forward = gelu_feed_forward, .norm = Norm::Kind::kLayer});
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  constexpr std::string_view kLateResidual = "apply_residual_connection_post_layernorm";
  if (config.flag_or(kLateResidual, false)) config.fail_unsupported(kLateResidual);
  const int heads = config.count_or("num_attention_heads", config.count_or("n_head", 8));
  map_early_decoder_keys(model, {.layers = config.count_or("num_hidden_layers", config.count_or("n_layer", 2)),
                                 .width = config.count_or("n_embed", config.count_or("hidden_size", 64)),
                                 .heads = heads,
                                 .context = config.count_or("seq_length", 2048)});  // what BLOOM was trained on
  model.drop_prefix("transformer.");
  model.map_embeddings("word_embeddings", config.flag_or("tie_word_embeddings", true));
  model.map({{"word_embeddings_layernorm", "token_embd_norm"}, {"ln_f", "output_norm"}});
  for (const Conversion& layer : model.layers("h")) {
    layer.map({{"input_layernorm", "attn_norm"},
               {"self_attention.query_key_value", "attn_qkv", group_by_part(heads, 3)},
               {"self_attention.dense", "attn_output"},
               {"post_attention_layernorm", "ffn_norm"},
               {"mlp.dense_h_to_4h", "ffn_up"},
               {"mlp.dense_4h_to_h", "ffn_down"}});
  }
}

}  // namespace

Family bloom_family() { return {"bloom", describe, {{"bloom", map}}}; }

}  // namespace khipu
