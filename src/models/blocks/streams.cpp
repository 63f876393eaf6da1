#include "models/blocks/streams.h"

#include <string>

namespace khipu {

int stream_count(const Scope& model) { return model.count("hyper_connection.count", Sinkhorn::kMaxStreams); }

Value spread(const Scope& model, Value row) {
  return model.add(Concat{}, std::vector<Value>(stream_count(model), row));
}

Streams::Streams(const Scope& model, Value streams, bool lags)
    : all(streams),
      count_(stream_count(model)),
      epsilon_(static_cast<float>(model.positive("hyper_connection.epsilon"))),
      lags_(lags) {}

// Each of the parts has a scale of its own.
Value Streams::logits(const Scope& scope, std::string_view module, const std::vector<int>& parts) const {
  const std::string name(module);
  const std::vector<float> scales = scope.weights(name + "_scale", static_cast<int>(parts.size()));
  Affine affine;
  for (size_t part = 0; part < parts.size(); ++part) affine.scale.insert(affine.scale.end(), parts[part], scales[part]);
  const auto outputs = static_cast<int>(affine.scale.size());
  affine.shift = scope.weights(name + "_base", outputs);
  return scope.add(affine, {project(scope, name + "_fn", normalise_runs(scope, all, all.width), outputs)});
}

Value Streams::reading_weights(const Scope& scope, Value logits) const {
  const Value shares = scope.add(Activate{Activation::kSigmoid}, {scope.add(Slice{0, count_}, {logits})});
  return scope.add(Affine{.shift = {epsilon_}}, {shares});
}

Value Streams::read(const Scope& scope, std::string_view module) const {
  if (lags_ && !lagging_) return scope.add(Slice{0, all.width / count_}, {all});
  return scope.add(MixStreams{count_},
                   {all, lagging_ ? *lagging_ : reading_weights(scope, logits(scope, module, {count_}))});
}

void Streams::run_block(const Scope& layer, std::string_view module, std::string_view norm, const Block& block) {
  constexpr int kMaxIterations = 1000;
  const Value raw = logits(layer, module, {count_, count_, count_ * count_});
  const Value reading = reading_weights(layer, raw);
  const Value input = lags_ ? read(layer, module) : layer.add(MixStreams{count_}, {all, reading});
  if (lags_) lagging_ = reading;
  const Value result = block(layer, normalise(layer, norm, input));

  const Value shares = layer.add(Activate{Activation::kSigmoid}, {layer.add(Slice{count_, count_}, {raw})});
  const Sinkhorn balance{count_, layer.count("hyper_connection.sinkhorn_iterations", kMaxIterations), epsilon_};
  const Value mixing = layer.add(balance, {layer.add(Slice{2 * count_, count_ * count_}, {raw})});
  all = layer.add(Add{}, {layer.add(MixStreams{1}, {result, scaled(layer, shares, 2)}),
                          layer.add(MixStreams{count_}, {all, mixing})});
}

void Streams::run_layer(const Scope& layer, const Decoder& decoder) {
  run_block(layer, "hc_attn", "attn_norm", decoder.mixer);
  run_block(layer, "hc_ffn", decoder.feed_forward_norm, decoder.feed_forward);
}

}  // namespace khipu
