#include "models/blocks/decoder.h"

namespace khipu {
namespace {

Matrix token_table(const Scope& model) { return model.table("token_embd", model.count("embedding_length")); }

}  // namespace

Norm norm(const Scope& scope, Norm::Kind kind, std::string_view name, int width) {
  const char* epsilon = kind == Norm::Kind::kRms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
  return {kind, static_cast<float>(scope.positive(epsilon)), scope.weights(name, width), scope.bias(name, width)};
}

Value embed_tokens(const Scope& model) { return model.add(Lookup{token_table(model)}); }

Value embed_positions(const Scope& model) {
  const Matrix table = model.table("position_embd", model.count("embedding_length"));
  model.cap_context_length(table.rows);
  return model.add(Lookup{table, Lookup::Key::kPosition});
}

Value output_head(const Scope& model, Value input) {
  model.set_hidden(input);
  const Matrix table = token_table(model);
  const Matrix weight = model.has_module("output") ? model.matrix("output", {input.width, table.rows}) : table;
  return model.add(Linear{weight, model.bias("output", table.rows)}, {input});
}

Value decode(const Scope& model, Value embedded, const Decoder& decoder) {
  Value stream = embedded;
  const auto normed = [&](const Scope& scope, std::string_view name) {
    return scope.add(norm(scope, decoder.norm, name, stream.width), {stream});
  };
  for (const Scope& layer : model.layers()) {
    stream = layer.add(Add{}, {stream, decoder.mixer(layer, normed(layer, "attn_norm"))});
    stream = layer.add(Add{}, {stream, decoder.feed_forward(layer, normed(layer, decoder.feed_forward_norm))});
  }
  return output_head(model, normed(model, "output_norm"));
}

Block rotary_attention(const Scope& model, Rope::Pairing pairing) {
  return [rotary = add_rotary(model, pairing)](const Scope& layer, Value input) {
    return attend(layer, rotate_heads(layer, project_heads(layer, input), rotary));
  };
}

}  // namespace khipu
