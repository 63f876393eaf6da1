#pragma once

#include <vector>

#include "compute/float_rows.h"
#include "compute/plan.h"

namespace khipu::cpu {

// A node with its buffers. A buffer's rows have room for whole vectors, and the result is never one of the inputs.
struct Site {
  const Node* node = nullptr;
  std::vector<FloatRows> inputs;
  FloatRows result;
  int width = 0;

  int input_width(size_t index) const { return node->inputs[index].width; }
};

}  // namespace khipu::cpu
