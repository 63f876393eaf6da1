// ModernBERT: pre-norm layers with RoPE and GeGLU. Every third sees the whole input, and the others a window.
#include "models/blocks/activations.h"
#include "models/blocks/encoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/encoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr WindowRule kWindows = {.period = 3, .full_first = true, .kind = Window::Kind::kSymmetric};

Value describe(const Scope& model) {
  constexpr Norm::Kind kNorm = Norm::Kind::kLayer;
  const Activation activation = named_activation(model, "hidden_activation", Activation::kGeluErf);
  const Rotary far = add_rotary(model, Rope::Pairing::kHalves);
  const Rotary near = add_rotary(model, Rope::Pairing::kHalves, window_rope_settings(model));
  Value stream = normalise(model, "token_embd_norm", embed_tokens(model), kNorm);
  for (const Scope& layer : model.layers()) {
    const bool is_normalised = layer.index() == 0 && !layer.has_module("attn_norm");
    const Heads heads = project_heads(layer, is_normalised ? stream : normalise(layer, "attn_norm", stream, kNorm));
    const Window window = layer_window(layer, kWindows);
    const Value mixed = attend_both_ways(layer, rotate_heads(layer, heads, window.size > 0 ? near : far), window);
    stream = layer.add(Add{}, {stream, mixed});
    const Value inner = normalise(layer, "ffn_norm", stream, kNorm);
    stream = layer.add(Add{}, {stream, gated_feed_forward(layer, inner, activation)});
  }
  return normalise(model, "output_norm", stream, kNorm);
}

// llama.cpp reads only a period, so flags are written only where no period says the same.
void map_windows(const Conversion& model) {
  const Settings& config = model.config();
  model.set_count("attention.sliding_window", config.count_or("local_attention", 128, kMaxContext));
  const int period = config.count_or("global_attn_every_n_layers", kWindows.period);
  const std::vector<bool> flags = window_layers(model, period, /*full_first=*/true);
  model.set_count("attention.sliding_window_pattern", period);
  for (size_t layer = 0; layer < flags.size(); ++layer) {
    if (flags[layer] != (layer % period != 0)) return model.set("attention.sliding_window_pattern", flags);
  }
}

void map_classifier(const Conversion& model) {
  const std::string pooling = model.config().text_or("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean") model.config().fail_unsupported("classifier_pooling");
  model.set_count("classifier.pooling_type", static_cast<int>(pooling == "cls" ? Pooling::kFirst : Pooling::kMean));
  map_activation(model, "classifier_activation", "classifier.activation");
  model.map({{"head.dense", "cls"}, {"head.norm", "cls.norm"}});
  map_class_scores(model, "classifier");
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  EncoderSizes sizes =
      encoder_sizes(config, {.layers = 22, .width = 768, .feed_forward = 1152, .heads = 12, .context = 8192});
  sizes.epsilon = config.positive_or("norm_eps", 1e-5);
  map_encoder_keys(model, sizes);
  map_activation(model, "hidden_activation");
  map_windows(model);
  // This older spelling would scale the window layers too.
  if (config.has("rope_scaling")) config.fail_unsupported("rope_scaling");
  const double theta = config.positive_or("global_rope_theta", 160000);
  map_rope(model, {.theta = theta, .layer_type = "full_attention"});
  map_window_rope(model, "local_rope_theta", config.is_null("local_rope_theta") ? theta : 10000);

  model.drop_prefix("model.");
  model.map_embeddings("embeddings.tok_embeddings", /*tied=*/true);
  model.map({{"embeddings.norm", "token_embd_norm"}, {"final_norm", "output_norm"}});
  for (const Conversion& layer : model.layers("layers")) {
    if (layer.has("attn_norm.weight")) layer.map({{"attn_norm", "attn_norm"}});
    layer.map({{"attn.Wqkv", "attn_qkv"},
               {"attn.Wo", "attn_output"},
               {"mlp_norm", "ffn_norm"},
               {"mlp.Wi", "ffn_up"},
               {"mlp.Wo", "ffn_down"}});
  }
  if (is_classifier(model)) map_classifier(model);
  for (const char* predicts_masked_tokens : {"head.", "decoder."}) model.ignore(predicts_masked_tokens);
}

}  // namespace

// llama.cpp's converter does not say how a classifier pools. The published rerankers take the mean.
Family modern_bert_family() {
  return {"modern-bert",
          describe,
          {{"modernbert", map}},
          Family::Output::kHiddenStates,
          {Pooling::kMean, Activation::kGeluErf}};
}

}  // namespace khipu
