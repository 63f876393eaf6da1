// BERT: learned positions and segments, and a LayerNorm after each block. RoBERTa, XLM-RoBERTa and DistilBERT differ
// only in their checkpoints. Nomic's has RoPE for the positions, and SwiGLU.
#include <fmt/core.h>

#include "models/blocks/activations.h"
#include "models/blocks/encoder.h"
#include "models/conversion/encoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr EncoderSizes kBase = {
    .layers = 12, .width = 768, .feed_forward = 3072, .heads = 12, .context = 512, .epsilon = 1e-12};
constexpr double kNomicRopeBase = 1000;

Value embed_segments(const Scope& model, Value tokens) {
  if (!model.has_module("token_types")) return tokens;
  const Value segments = model.add(Lookup{model.table("token_types", tokens.width), Lookup::Key::kSegment});
  return model.add(Add{}, {tokens, segments});
}

Value encode(const Scope& model, Value embedded, const Block& attention, const Block& feed_forward) {
  Value stream = normalise(model, "token_embd_norm", embedded, Norm::Kind::kLayer);
  for (const Scope& layer : model.layers()) {
    stream = layer.add(Add{}, {stream, attention(layer, stream)});
    stream = normalise(layer, "attn_output_norm", stream, Norm::Kind::kLayer);
    stream = layer.add(Add{}, {stream, feed_forward(layer, stream)});
    stream = normalise(layer, "layer_output_norm", stream, Norm::Kind::kLayer);
  }
  return stream;
}

Value describe_bert(const Scope& model) {
  const Activation activation = named_activation(model, "hidden_activation", Activation::kGeluErf);
  const Value tokens = embed_segments(model, embed_tokens(model));
  return encode(
      model, model.add(Add{}, {tokens, embed_positions(model)}),
      [](const Scope& layer, Value input) { return attend_both_ways(layer, project_heads(layer, input)); },
      [&](const Scope& layer, Value input) { return feed_forward(layer, input, activation); });
}

Value describe_nomic(const Scope& model) {
  const Activation activation = named_activation(model, "hidden_activation", Activation::kSilu);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  return encode(
      model, embed_segments(model, embed_tokens(model)),
      [&](const Scope& layer, Value input) {
        return attend_both_ways(layer, rotate_heads(layer, project_heads(layer, input), rotary));
      },
      [&](const Scope& layer, Value input) { return gated_feed_forward(layer, input, activation); });
}

// The first checkpoints have TensorFlow's names for a norm's weight and bias.
void map_norm(const Conversion& scope, std::string_view from, std::string_view to) {
  if (!scope.has(fmt::format("{}.gamma", from))) return scope.map({{from, to}});
  scope.add(fmt::format("{}.weight", to), unchanged(scope.take(fmt::format("{}.gamma", from))));
  scope.add(fmt::format("{}.bias", to), unchanged(scope.take(fmt::format("{}.beta", from))));
}

void map_tables(const Conversion& model) {
  for (const char* unneeded : {"embeddings.position_ids", "embeddings.token_type_ids", "cls.", "lm_head.", "pooler."}) {
    model.ignore(unneeded);
  }
  model.map_embeddings("embeddings.word_embeddings", /*tied=*/true);
  const bool has_segments = model.has("embeddings.token_type_embeddings.weight");
  if (has_segments) model.map({{"embeddings.token_type_embeddings", "token_types"}});
  const int segments = has_segments ? model.config().count_or("type_vocab_size", 2) : 1;
  model.set_whole("tokenizer.ggml.token_type_count", static_cast<uint32_t>(segments));
}

void map_classifier(const Conversion& model) {
  if (!is_classifier(model)) return;
  const bool has_own_pooler = model.has("classifier.dense.weight");
  model.map({{has_own_pooler ? "classifier.dense" : "pooler.dense", "cls"}});
  map_class_scores(model, has_own_pooler ? "classifier.out_proj" : "classifier");
}

// The table's rows before `first_position` are never read.
void map_positions_from(const Conversion& model, int first_position) {
  const Settings& config = model.config();
  if (config.flag_or("is_decoder", false)) config.fail_unsupported("is_decoder");
  if (config.text_or("position_embedding_type", "absolute") != "absolute") {
    config.fail_unsupported("position_embedding_type");
  }
  EncoderSizes sizes = encoder_sizes(config, kBase);
  sizes.context -= first_position;
  if (sizes.context < 1) config.fail_damaged("pad_token_id", "below max_position_embeddings");
  map_encoder_keys(model, sizes);
  map_activation(model, "hidden_act");
  map_tables(model);
  model.map({{"embeddings.position_embeddings", "position_embd", sliced(0, first_position, sizes.context)}});
  map_norm(model, "embeddings.LayerNorm", "token_embd_norm");
  for (const Conversion& layer : model.layers("encoder.layer")) {
    layer.map({{"attention.self.query", "attn_q"},
               {"attention.self.key", "attn_k"},
               {"attention.self.value", "attn_v"},
               {"attention.output.dense", "attn_output"},
               {"intermediate.dense", "ffn_up"},
               {"output.dense", "ffn_down"}});
    map_norm(layer, "attention.output.LayerNorm", "attn_output_norm");
    map_norm(layer, "output.LayerNorm", "layer_output_norm");
  }
  map_classifier(model);
}

void map_bert(const Conversion& model) {
  model.drop_prefix("bert.");
  map_positions_from(model, 0);
}

// RoBERTa counts positions on from its padding token's id.
void map_roberta(const Conversion& model) {
  const Settings& config = model.config();
  model.drop_prefix("roberta.");
  map_positions_from(model, 1 + (config.has("pad_token_id") ? config.count_or_zero("pad_token_id") : 1));
}

void map_distilbert(const Conversion& model) {
  const Settings& config = model.config();
  map_encoder_keys(model, encoder_sizes(config, {.layers = config.count_or("n_layers", 6, kMaxLayers),
                                                 .width = config.count_or("dim", kBase.width),
                                                 .feed_forward = config.count_or("hidden_dim", kBase.feed_forward),
                                                 .heads = config.count_or("n_heads", kBase.heads, kMaxHeads),
                                                 .context = kBase.context,
                                                 .epsilon = kBase.epsilon}));
  map_activation(model, "activation");
  model.drop_prefix("distilbert.");
  model.ignore("vocab_");  // predicts masked tokens
  map_tables(model);
  model.map({{"embeddings.position_embeddings", "position_embd"}, {"embeddings.LayerNorm", "token_embd_norm"}});
  for (const Conversion& layer : model.layers("transformer.layer")) {
    layer.map({{"attention.q_lin", "attn_q"},
               {"attention.k_lin", "attn_k"},
               {"attention.v_lin", "attn_v"},
               {"attention.out_lin", "attn_output"},
               {"sa_layer_norm", "attn_output_norm"},
               {"ffn.lin1", "ffn_up"},
               {"ffn.lin2", "ffn_down"},
               {"output_layer_norm", "layer_output_norm"}});
  }
  if (!is_classifier(model)) return;
  model.map({{"pre_classifier", "cls"}});
  model.set("classifier.activation", "relu");
  map_class_scores(model, "classifier");
}

// Nomic's own code reads GPT-2's keys, and has options that none of its published dense models uses.
EncoderSizes nomic_sizes(const Settings& config) {
  for (const char* option : {"causal", "prenorm", "parallel_block", "rotary_emb_interleaved", "use_rms_norm"}) {
    if (config.flag_or(option, false)) config.fail_unsupported(option);
  }
  if (config.count_or_zero("moe_every_n_layers") > 0) config.fail_unsupported("moe_every_n_layers");
  if (config.number_or("rotary_emb_fraction", 1) != 1) config.fail_unsupported("rotary_emb_fraction");
  if (config.text_or("activation_function", "swiglu") != "swiglu") config.fail_unsupported("activation_function");
  return encoder_sizes(config, {.layers = config.count_or("n_layer", kBase.layers, kMaxLayers),
                                .width = config.count_or("n_embd", kBase.width),
                                .feed_forward = config.count_or("n_inner", kBase.feed_forward),
                                .heads = config.count_or("n_head", kBase.heads, kMaxHeads),
                                .context = config.count_or("max_trained_positions", 2048, kMaxContext),
                                .epsilon = config.positive_or("layer_norm_epsilon", kBase.epsilon)});
}

void map_nomic(const Conversion& model) {
  map_encoder_keys(model, nomic_sizes(model.config()));
  map_activation(model, "hidden_act");
  map_rope(model, {.theta = model.config().positive_or("rotary_emb_base", kNomicRopeBase)});
  model.drop_prefix("bert.");
  model.drop_prefix("nomic_bert.");
  map_tables(model);
  model.map({{"emb_ln", "token_embd_norm"}});
  for (const Conversion& layer : model.layers("encoder.layers")) {
    layer.map({{"attn.Wqkv", "attn_qkv"},
               {"attn.out_proj", "attn_output"},
               {"norm1", "attn_output_norm"},
               {"mlp.fc11", "ffn_up"},
               {"mlp.fc12", "ffn_gate"},
               {"mlp.fc2", "ffn_down"},
               {"norm2", "layer_output_norm"}});
  }
  map_classifier(model);
}

}  // namespace

Family bert_family() {
  return {"bert",
          describe_bert,
          {{"bert", map_bert},
           {"roberta", map_roberta},
           {"xlm-roberta", map_roberta},
           {"camembert", map_roberta},
           {"distilbert", map_distilbert}},
          Family::Output::kHiddenStates,
          {Pooling::kFirst}};
}

Family nomic_bert_family() {
  return {"nomic-bert", describe_nomic, {{"nomic_bert", map_nomic}}, Family::Output::kHiddenStates, {Pooling::kFirst}};
}

}  // namespace khipu
