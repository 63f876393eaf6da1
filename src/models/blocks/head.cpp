#include "models/blocks/head.h"

#include <fmt/core.h>

#include "models/blocks/activations.h"
#include "models/blocks/decoder.h"

namespace khipu {
namespace {

// To as many outputs as the matrix has rows.
Value project(const Scope& model, std::string_view name, Value input) {
  return model.add(model.linear(name, input.width, model.table(name, input.width).rows), {input});
}

Value classify(const Scope& model, Value pooled, Activation usual) {
  if (model.has_module("cls")) {
    const Activate activate{named_activation(model, "classifier.activation", usual)};
    pooled = model.add(activate, {project(model, "cls", pooled)});
  }
  if (model.has_module("cls.norm")) {
    pooled = model.add(norm(model, Norm::Kind::kLayer, "cls.norm", pooled.width), {pooled});
  }
  return project(model, "cls.output", pooled);
}

std::vector<std::string> labels(const Scope& model, int count) {
  if (model.has("classifier.output_labels")) return model.array<std::string>("classifier.output_labels", count);
  std::vector<std::string> numbers(count);
  for (int index = 0; index < count; ++index) numbers[index] = std::to_string(index);
  return numbers;
}

std::optional<Value> dense_layers(const Scope& model, int width) {
  std::optional<Value> result;
  for (int index = 0;; ++index) {
    const std::string name = dense_layer_name(index);
    if (!model.has_module(name)) return result;
    result = project(model, name, result ? *result : model.add(Given{width}));
    if (const std::string key = name + "_activation"; model.has(key)) {
      result = model.add(Activate{named_activation(model, key, Activation::kTanh)}, {*result});
    }
  }
}

}  // namespace

std::string dense_layer_name(int index) { return fmt::format("dense_{}", index + 2); }

Head describe_head(const Scope& model, int width, const Family& family) {
  Readout readout{
      .pooling = static_cast<Pooling>(model.count_or_zero("pooling_type", static_cast<int>(Pooling::kRank))),
      .unit_length = model.flag_or("normalize_embeddings", false)};
  if (!model.has_module("cls.output")) {
    model.ignore("cls.");  // the first layers of a head that predicts masked tokens
    return {readout, dense_layers(model, width)};
  }
  const Value scores = classify(model, model.add(Given{width}), family.classifier.activation);
  if (!model.has("pooling_type")) readout.pooling = Pooling::kRank;
  readout.labels = labels(model, scores.width);
  readout.classifier_pooling = static_cast<Pooling>(model.count_or(
      "classifier.pooling_type", static_cast<int>(family.classifier.pooling), static_cast<int>(Pooling::kLast)));
  // A decoder's classifier is usually the rows of its output head for "yes" and "no".
  readout.softmax = model.flag_or("classifier.softmax", family.output == Family::Output::kLogits && scores.width > 1);
  return {readout, scores};
}

}  // namespace khipu
