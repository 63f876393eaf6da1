#include "models/scope.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"

namespace khipu {

std::vector<Scope> Scope::layers() const {
  const int blocks = count("block_count", kMaxLayers);
  const int trunk = blocks - count_or_zero("nextn_predict_layers", blocks - 1);
  std::vector<Scope> layers(blocks, *this);
  for (int index = 0; index < blocks; ++index) {
    layers[index].layer_ = index;
    layers[index].layers_ = blocks;
    layers[index].tensor_prefix_ = fmt::format("blk.{}.", index);
  }
  for (; std::ssize(layers) > trunk; layers.pop_back()) {
    for (const GgufTensor& tensor : loading_->file.tensors()) {
      if (tensor.name.starts_with(layers.back().tensor_prefix_)) loading_->used.insert(&tensor);
    }
  }
  return layers;
}

void Scope::cap_context_length(int positions) const {
  if (options().context_length > positions) {
    log_warning("{} has learned {} positions, so the context is cut to that", source(), positions);
  }
  loading_->context_length = std::min(loading_->context_length, positions);
  loading_->trained_context_length = std::min(loading_->trained_context_length, positions);
}

std::string Scope::tensor_name(std::string_view module, std::string_view suffix) const {
  return fmt::format("{}{}.{}", tensor_prefix_, module, suffix);
}

const GgufTensor& Scope::take(const std::string& name, const Shape& shape) const {
  const GgufTensor& tensor = loading_->file.tensor(name, shape);
  loading_->used.insert(&tensor);
  return tensor;
}

bool Scope::has_module(std::string_view name) const {
  return loading_->file.find_tensor(tensor_name(name, "weight")) != nullptr;
}

Matrix Scope::matrix(std::string_view name, const Shape& shape) const {
  // NVFP4 files made from ModelOpt checkpoints have these, and their weights are wrong without them.
  if (const GgufTensor* scale = loading_->file.find_tensor(tensor_name(name, "scale"))) {
    fail("{}: tensor {} is a scale for a whole matrix, which is not supported. Use another quantisation of the model",
         scale->source, scale->name);
  }
  return take(tensor_name(name, "weight"), shape).matrix();
}

Matrix Scope::table(std::string_view name, int columns) const {
  return matrix(name, {columns, loading_->file.tensor(tensor_name(name, "weight")).size(1)});
}

Linear Scope::linear(std::string_view name, int inputs, int outputs) const {
  return {matrix(name, {inputs, outputs}), bias(name, outputs)};
}

std::vector<float> Scope::finite_values(const std::string& name, int size) const {
  const GgufTensor& tensor = take(name, {size});
  std::vector<float> values = tensor.floats();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail("{}: tensor {} holds a NaN or an infinity. Download or convert the model again", tensor.source, name);
  }
  return values;
}

std::vector<float> Scope::weights(std::string_view name, int size) const {
  return finite_values(tensor_name(name, "weight"), size);
}

std::vector<float> Scope::bias(std::string_view name, int size) const {
  const std::string whole_name = tensor_name(name, "bias");
  return loading_->file.find_tensor(whole_name) == nullptr ? std::vector<float>() : finite_values(whole_name, size);
}

int Scope::add_track(Track track) const {
  track.key_type = options().key_type;
  track.value_type = options().value_type;
  return loading_->plan.add_track(track);
}

Linear slice_outputs(const Linear& fused, int first, int count) {
  Linear part{fused.weight.slice_rows(first, count), {}};
  if (!fused.bias.empty()) part.bias.assign(fused.bias.begin() + first, fused.bias.begin() + first + count);
  return part;
}

}  // namespace khipu
