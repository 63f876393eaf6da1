// What runs a plan, and the plain data that it runs it on.
#pragma once

#include <cstddef>
#include <vector>

#include "base/token.h"

namespace khipu {

struct StepToken {
  Token id = 0;
  int position = 0;
  int row = 0;         // where its keys and values go in its sequence's tracks
  int first_page = 0;  // where its sequence's page table starts in Step::pages
};

// Prompt chunks and single tokens of any number of sequences. A sequence's tokens are consecutive and in order.
struct Step {
  std::vector<StepToken> tokens;
  std::vector<int> outputs;       // ascending indices into `tokens`
  std::vector<std::byte*> pages;  // the sequences' page tables, end to end
};

struct StepLimits {
  int tokens = 0;
  int outputs = 0;
};

struct FloatRows {
  float* data = nullptr;
  size_t stride = 0;  // in floats

  float* operator[](size_t row) const { return data + row * stride; }
};

class Device {
 public:
  virtual ~Device() = default;

  // Writes the tokens' rows into their pages, and returns a row per output, valid until the next call.
  virtual FloatRows run(const Step& step) = 0;

  // Moves about `share` (0 to 1) of the weights into the device's own layout, if any are left. Results do not change.
  virtual void repack(double share) = 0;
};

}  // namespace khipu
