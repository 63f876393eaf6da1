#pragma once

#include <vector>

#include "compute/ops/activation.h"
#include "formats/tensor_type.h"

namespace khipu {

// Inputs: the rows, and one router logit per expert. Each row goes through the `used` experts with the highest logits
// (ties go to the lower index), and their results are summed with softmax weights.
struct Experts {
  struct Expert {
    Matrix gate, up, down;
  };
  std::vector<Expert> experts;  // alike in shapes and types
  int used = 0;
  bool renormalise = true;  // the softmax is over the chosen experts, rather than over all
  Activation activation = Activation::kSilu;
};

}  // namespace khipu
