// What follows pooling in any family: a classifier, or sentence-transformers' dense layers.
#pragma once

#include <optional>
#include <string>

#include "models/family.h"
#include "models/scope.h"

namespace khipu {

struct Head {
  Readout readout;
  std::optional<Value> output;  // of a plan that is given pooled states, if the file has such layers
};

// "dense_2" for index 0: they are numbered as sentence-transformers' modules, after the model and its pooling.
std::string dense_layer_name(int index);

// `width` is that of the hidden states.
Head describe_head(const Scope& model, int width, const Family& family);

}  // namespace khipu
