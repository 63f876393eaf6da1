// Matrix products. Those that share an input run as one job if they are added one after another.
#pragma once

#include <memory>
#include <vector>

#include "compute/ops/activation.h"
#include "formats/tensor_type.h"

namespace khipu {

// weight * input + bias.
struct Linear {
  Matrix weight;            // [outputs][inputs]
  std::vector<float> bias;  // may be empty
};

// activation(gate(input)) * up(input).
struct GatedLinear {
  Linear gate;
  Linear up;
  Activation activation = Activation::kSilu;
  float limit = 0;  // if set, the gate's results are first capped at it, and the others clamped to +-limit
};

// Input: heads side by side. Each goes through a matrix of its own.
struct HeadLinear {
  std::vector<Matrix> heads;            // alike in shape
  std::shared_ptr<const void> storage;  // of matrices that the model's file does not hold
};

}  // namespace khipu
