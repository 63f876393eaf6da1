#pragma once

#include <vector>

#include "compute/ops/products.h"

namespace khipu {

// How a token's router logits choose its experts and weigh them. Every tie goes to the lower index.
struct Routing {
  enum class Scores { kSoftmax, kSigmoid, kRootSoftplus };
  Scores scores = Scores::kSoftmax;
  int used = 0;             // those with the highest scores
  bool renormalise = true;  // the chosen scores are divided by their sum

  // Each is empty, or has a value for each expert.
  std::vector<float> selection_bias;  // joins the scores for the choice, but not for the weights
  std::vector<float> factors;         // of the finished weights

  // Experts lie in equal runs, and come from the best `groups_used` of these. A group is as good as its best score;
  // with a selection bias, as the sum of its best two.
  int groups = 1;
  int groups_used = 1;
  // If it is not empty, a token's id chooses, and the scores only weigh: [token][used]. An embedding counts as token 0.
  std::vector<int> by_token;
};

// Inputs: the rows, and one router logit per expert. Each row goes through the experts that the routing chooses, and
// their weighted results are summed, the best expert's first.
struct Experts {
  // down(activation(gate(input)) * up(input)), or down(activation(up(input))) if the experts are not gated.
  struct Expert {
    Linear gate, up, down;
  };
  std::vector<Expert> experts;  // alike in shapes
  Routing routing;
  Activation activation = Activation::kSilu;
  float limit = 0;  // as in GatedLinear
  bool gated = true;
  bool weighs_input = false;  // a weight scales the expert's input, rather than its result
};

}  // namespace khipu
