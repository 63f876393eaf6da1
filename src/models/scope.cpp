#include "models/scope.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"

namespace khipu {
namespace {

constexpr std::string_view kDraftLayers = "nextn_predict_layers";

std::string weight_of(std::string_view module) { return std::string(module) + ".weight"; }

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Scope Scope::under(std::string_view prefix) const {
  Scope part = *this;
  part.tensor_prefix_ += prefix;
  return part;
}

Scope Scope::model() const {
  Scope whole = *this;
  whole.tensor_prefix_.clear();
  return whole;
}

std::vector<Scope> Scope::all_layers(std::string_view count_key) const {
  const int blocks = count(count_key, kMaxLayers);
  std::vector<Scope> layers;
  for (int index = 0; index < blocks; ++index) {
    Scope& layer = layers.emplace_back(under(fmt::format("blk.{}.", index)));
    layer.layer_ = index;
    layer.layers_ = blocks;
    layer.trunk_layers_ = blocks - count_or_zero(kDraftLayers, blocks);
  }
  return layers;
}

std::vector<Scope> Scope::layers(std::string_view count_key) const {
  std::vector<Scope> layers = all_layers(count_key);
  for (int left = count_or_zero(kDraftLayers, static_cast<int>(layers.size()) - 1); left > 0; --left) {
    layers.back().ignore("");
    layers.pop_back();
  }
  return layers;
}

std::optional<Scope> Scope::draft_top() const {
  Loading* top = loading_->draft_top;
  if (top == nullptr) return std::nullopt;
  return Scope(*top, top->file.metadata().get<std::string>("general.architecture"));
}

std::optional<Scope> Scope::draft_layer() const {
  const std::optional<Scope> top = draft_top();
  if (!top || top->whole("") != whole("") || top->count_or_zero(kDraftLayers) == 0) return std::nullopt;
  Scope layer = top->all_layers()[top->layers().size()];
  layer.first_row_ = 1;
  return layer.has_module("nextn.eh_proj") ? std::optional(layer) : std::nullopt;
}

void Scope::cap_context_length(int positions) const {
  if (is_draft_model()) return;
  if (options().context_length > positions) {
    log_warning("{} has learned {} positions, so the context is cut to that", source(), positions);
  }
  loading_->context_length = std::min(loading_->context_length, positions);
  loading_->trained_context_length = std::min(loading_->trained_context_length, positions);
}

const GgufTensor& Scope::take(std::string_view name, const Shape& shape) const {
  const GgufTensor& tensor = loading_->file.tensor(whole_name(name), shape);
  loading_->used.insert(&tensor);
  return tensor;
}

bool Scope::has_tensor(std::string_view name) const { return loading_->file.find_tensor(whole_name(name)) != nullptr; }

Matrix Scope::tensor_matrix(std::string_view name, const Shape& shape) const {
  const GgufTensor& tensor = take(name, shape);
  loading_->used_as_matrices.insert(&tensor);
  return tensor.matrix();
}

std::vector<float> Scope::values(std::string_view name, const Shape& shape) const {
  const Shape& stored = loading_->file.tensor(whole_name(name)).shape;
  const GgufTensor& tensor = take(name, without_ones(stored) == without_ones(shape) ? stored : shape);
  std::vector<float> values = tensor.floats();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail("{}: tensor {} holds a NaN or an infinity. Download or convert the model again", tensor.source, tensor.name);
  }
  return values;
}

std::vector<int> Scope::integers(std::string_view name, const Shape& shape) const {
  const GgufTensor& tensor = take(name, shape);
  if (tensor.type != kIntegerTensor) {
    fail("{}: tensor {} has type {}, not I32. Download or convert the model again", tensor.source, tensor.name,
         tensor.type_name());
  }
  std::vector<int> integers(tensor.values());
  std::ranges::copy(tensor.bytes, reinterpret_cast<std::byte*>(integers.data()));
  return integers;
}

void Scope::ignore(std::string_view start) const {
  const std::string whole_start = whole_name(start);
  for (const GgufTensor& tensor : loading_->file.tensors()) {
    if (tensor.name.starts_with(whole_start)) loading_->used.insert(&tensor);
  }
}

bool Scope::has_module(std::string_view name) const { return has_tensor(weight_of(name)); }

Matrix Scope::matrix(std::string_view name, const Shape& shape) const {
  // NVFP4 files made from ModelOpt checkpoints have these, and their weights are wrong without them.
  const GgufTensor* scale = loading_->file.find_tensor(whole_name(name) + ".scale");
  if (scale != nullptr && !loading_->used.contains(scale)) {
    fail("{}: tensor {} is a scale for a whole matrix, which is not supported. Use another quantisation of the model",
         scale->source, scale->name);
  }
  return tensor_matrix(weight_of(name), shape);
}

Matrix Scope::table(std::string_view name, int columns) const {
  return matrix(name, {columns, loading_->file.tensor(whole_name(weight_of(name))).size(1)});
}

std::vector<Matrix> Scope::stack(std::string_view name, int inputs, int outputs, int count) const {
  const bool is_flat = loading_->file.tensor(whole_name(weight_of(name))).size(2) == 1;
  const Matrix all = matrix(name, is_flat ? Shape{inputs, int64_t{outputs} * count} : Shape{inputs, outputs, count});
  std::vector<Matrix> matrices(count);
  for (int index = 0; index < count; ++index) matrices[index] = all.slice_rows(index * outputs, outputs);
  return matrices;
}

Linear Scope::linear(std::string_view name, int inputs, int outputs) const {
  return {matrix(name, {inputs, outputs}), bias(name, outputs)};
}

std::vector<float> Scope::weights(std::string_view name, int size) const { return values(weight_of(name), {size}); }

std::vector<float> Scope::bias(std::string_view name, int size) const {
  const std::string tensor = std::string(name) + ".bias";
  return has_tensor(tensor) ? values(tensor, {size}) : std::vector<float>();
}

int Scope::add_track(Track track, Rounding rounding) const {
  const auto allowed = [rounding](TensorType asked) {
    if (rounding == Rounding::kNone) return TensorType::kF32;
    return rounding == Rounding::kToFloats && traits(asked).quantised() ? TensorType::kF16 : asked;
  };
  track.first_row = first_row_;
  track.key_type = allowed(options().key_type);
  track.value_type = allowed(options().value_type);
  return loading_->plan.add_track(track);
}

Linear slice_outputs(const Linear& fused, int first, int count) {
  Linear part{fused.weight.slice_rows(first, count), {}};
  if (!fused.bias.empty()) part.bias.assign(fused.bias.begin() + first, fused.bias.begin() + first + count);
  return part;
}

Value project(const Scope& scope, std::string_view name, Value input, int outputs) {
  return scope.add(scope.linear(name, input.width, outputs), {input});
}

std::pair<Value, Value> project_pair(const Scope& layer, std::string_view fused, Value input, const Projection& first,
                                     const Projection& second) {
  if (!layer.has_module(fused)) {
    return {project(layer, first.name, input, first.outputs), project(layer, second.name, input, second.outputs)};
  }
  const std::vector<Value> parts = project_parts(layer, fused, input, {first.outputs, second.outputs});
  return {parts[0], parts[1]};
}

std::vector<Value> project_parts(const Scope& layer, std::string_view name, Value input,
                                 const std::vector<int>& widths) {
  int outputs = 0;
  for (const int width : widths) outputs += width;
  const Linear fused = layer.linear(name, input.width, outputs);
  std::vector<Value> parts;
  for (int first = 0; const int width : widths) {
    parts.push_back(layer.add(slice_outputs(fused, first, width), {input}));
    first += width;
  }
  return parts;
}

}  // namespace khipu
