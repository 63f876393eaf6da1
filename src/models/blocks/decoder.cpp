#include "models/blocks/decoder.h"

namespace khipu {
namespace {

Matrix token_table(const Scope& model) { return model.table("token_embd", model.count("embedding_length")); }

float epsilon(const Scope& scope, Norm::Kind kind) {
  const char* key = kind == Norm::Kind::kRms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
  return static_cast<float>(scope.positive(key));
}

}  // namespace

Norm norm(const Scope& scope, Norm::Kind kind, std::string_view name, int width) {
  return {kind, epsilon(scope, kind), scope.weights(name, width), scope.bias(name, width)};
}

Value normalise(const Scope& scope, std::string_view name, Value input, Norm::Kind kind) {
  return scope.add(norm(scope, kind, name, input.width), {input});
}

Value normalise_runs(const Scope& scope, Value input, int run) {
  const Norm::Kind kind = Norm::Kind::kRms;
  return scope.add(Norm{kind, epsilon(scope, kind), std::vector<float>(run, 1)}, {input});
}

Value scaled(const Scope& scope, Value input, double factor) {
  return factor == 1 ? input : scope.add(Affine{.scale = {static_cast<float>(factor)}}, {input});
}

Value embed_tokens(const Scope& model, double factor) {
  return model.add(Lookup{.table = token_table(model),
                          .key = model.is_draft_model() ? Lookup::Key::kToken : Lookup::Key::kInput,
                          .factor = static_cast<float>(factor),
                          .optional = model.is_draft_model()});
}

Value embed_positions(const Scope& model) {
  const Matrix table = model.table("position_embd", model.count("embedding_length"));
  model.cap_context_length(table.rows);
  return model.add(Lookup{.table = table, .key = Lookup::Key::kPosition, .optional = model.is_draft_model()});
}

double soft_cap(const Scope& scope, std::string_view key, double usual) {
  const double cap = scope.number_or(key, usual);
  return cap > 0 && scope.has(key) ? scope.positive(key) : cap;  // so that its reciprocal is finite
}

Value output_head(const Scope& model, Value input, const LogitRule& rule) {
  model.set_hidden(input);
  const Matrix table = token_table(model);
  const Matrix weight = model.has_module("output") ? model.matrix("output", {input.width, table.rows}) : table;
  const Value logits = model.add(Linear{weight, model.bias("output", table.rows)}, {input});
  if (rule.soft_cap == 0) return scaled(model, logits, rule.scale);
  const Value squashed = model.add(Activate{Activation::kTanh}, {scaled(model, logits, rule.scale / rule.soft_cap)});
  return scaled(model, squashed, rule.soft_cap);
}

Value decoder_layer(const Scope& layer, Value stream, const Decoder& decoder) {
  const auto add_block = [&](std::string_view pre_norm, const Block& block, std::string_view post_norm) {
    Value result = block(layer, normalise(layer, pre_norm, stream, decoder.norm));
    if (!post_norm.empty()) result = normalise(layer, post_norm, result, decoder.norm);
    stream = layer.add(Add{}, {stream, scaled(layer, result, decoder.residual_scale)});
  };
  add_block("attn_norm", decoder.mixer, decoder.mixer_post_norm);
  if (decoder.feed_forward) add_block(decoder.feed_forward_norm, decoder.feed_forward, decoder.feed_forward_post_norm);
  return stream;
}

Value run_layers(const Scope& model, Value embedded, const Decoder& decoder) {
  Value stream = embedded;
  for (const Scope& layer : model.layers()) stream = decoder_layer(layer, stream, decoder);
  return normalise(model, decoder.output_norm, stream, decoder.norm);
}

Value decode(const Scope& model, Value embedded, const Decoder& decoder) {
  return output_head(model, run_layers(model, embedded, decoder), decoder.logits);
}

Block rotary_attention(const Scope& model, Rope::Pairing pairing) {
  return [rotary = add_rotary(model, pairing)](const Scope& layer, Value input) {
    return attend(layer, rotate_heads(layer, project_heads(layer, input), rotary));
  };
}

}  // namespace khipu
