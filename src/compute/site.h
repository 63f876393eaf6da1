#pragma once

#include <functional>
#include <vector>

#include "compute/float_rows.h"
#include "compute/plan.h"

namespace khipu {

// A node with its buffers. A buffer's rows have room for whole vectors, and the result is never one of the inputs.
struct Site {
  const Node* node = nullptr;
  std::vector<FloatRows> inputs;
  FloatRows result;
  int width = 0;

  int input_width(size_t index) const { return node->inputs[index].width; }
};

// A buffer is reused only for the same tokens at the same width, so a row overlays nothing but the same token's dead
// row. That is what lets one thread take a row through several ops while another is still on the first.
std::vector<Site> place_sites(const Plan& plan, const std::function<FloatRows(const Site&)>& new_buffer);

}  // namespace khipu
