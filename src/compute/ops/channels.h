// Ops on the channels of each row by itself.
#pragma once

#include <vector>

#include "compute/ops/activation.h"

namespace khipu {

// Two inputs. The second may be narrower by a whole factor: each of its values then serves a run of channels.
struct Add {};
struct Multiply {};

// input * scale + shift. Each is empty, one value for all channels, or one for each.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

// activation(input), times a second input if there is one.
struct Activate {
  Activation activation = Activation::kGeluTanh;
};

// Normalises each run of channels on its own, so a run as long as a head gives a norm per head.
struct Norm {
  enum class Kind { kRms, kLayer };
  Kind kind = Kind::kRms;
  float epsilon = 0;
  std::vector<float> weight;  // as long as a run, or as the whole input
  std::vector<float> bias;    // empty, or as long as the weight
  int run = 0;                // 0: as long as the weight

  int run_width() const { return run > 0 ? run : static_cast<int>(weight.size()); }
};

// One value for each of a row's equal parts. Means divide by the width, and a mean square is at least `floor`.
struct Statistic {
  enum class Kind { kMean, kDeviation, kRootMeanSquare, kInverseRootMeanSquare };
  Kind kind = Kind::kMean;
  float floor = 0;
  int parts = 1;
};

// Channels [first, first + count) of each of the input's equal parts.
struct Slice {
  int first = 0;
  int count = 0;
  int parts = 1;
};

// Any number of inputs side by side: the first of the equal parts of each, then the second of each, and so on.
struct Concat {
  int parts = 1;
};

}  // namespace khipu
