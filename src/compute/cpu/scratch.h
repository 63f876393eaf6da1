// Lays out the memory that a plan needs during a step. This is arithmetic only, so it also sizes a context.
#pragma once

#include <vector>

#include "compute/cpu/experts.h"

namespace khipu::cpu {

struct ScratchLayout {
  struct Buffer {
    int rows;
    int width;
  };

  ScratchLayout(const Plan& plan, StepLimits limits);

  size_t bytes() const;

  std::vector<Buffer> buffers;
  std::vector<int> buffer_of_node;
  size_t slices = 0;  // for the Multiplier
  ExpertLimits experts;
};

}  // namespace khipu::cpu
