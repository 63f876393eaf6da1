// GPT-2: learned positions, LayerNorm, biases throughout, and a GELU feed-forward block.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  const Value embedded = model.add(Add{}, {embed_tokens(model), embed_positions(model)});
  const auto attention = [](const Scope& layer, Value input) { return attend(layer, project_heads(layer, input)); };
  return decode(model, embedded, {.mixer = attention, .feed_forward = gelu_feed_forward, .norm = Norm::Kind::kLayer});
}

void refuse_other_arithmetic(const Settings& config) {
  const std::string activation = config.text_or("activation_function", "gelu_new");
  if (activation != "gelu_new" && activation != "gelu_pytorch_tanh" && activation != "gelu_fast") {
    config.fail_unsupported("activation_function");
  }
  if (!config.flag_or("scale_attn_weights", true)) config.fail_unsupported("scale_attn_weights");
  for (const char* option : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) {
    if (config.flag_or(option, false)) config.fail_unsupported(option);
  }
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  refuse_other_arithmetic(config);
  map_early_decoder_keys(model,
                         {.layers = config.count_or("num_hidden_layers", config.count_or("n_layer", 12)),
                          .width = config.count_or("hidden_size", config.count_or("n_embd", 768)),
                          .feed_forward = config.count_or_zero("n_inner"),
                          .heads = config.count_or("num_attention_heads", config.count_or("n_head", 12)),
                          .context = config.count_or("max_position_embeddings", config.count_or("n_positions", 1024))});
  model.drop_prefix("transformer.");
  model.map_embeddings("wte", config.flag_or("tie_word_embeddings", true));
  model.map({{"wpe", "position_embd"}, {"ln_f", "output_norm"}});
  for (const Conversion& layer : model.layers("h")) {
    layer.ignore("attn.bias");  // the causal mask
    layer.ignore("attn.masked_bias");
    layer.map({{"ln_1", "attn_norm"},
               {"attn.c_attn", "attn_qkv", transposed},
               {"attn.c_proj", "attn_output", transposed},
               {"ln_2", "ffn_norm"},
               {"mlp.c_fc", "ffn_up", transposed},
               {"mlp.c_proj", "ffn_down", transposed}});
  }
}

}  // namespace

Family gpt2_family() { return {"gpt2", describe, {{"gpt2", map}}}; }

}  // namespace khipu
