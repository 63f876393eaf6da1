// Runs Experts ops. Tokens are grouped by expert, so that a step reads each expert's weights once.
#pragma once

#include <vector>

#include "compute/cpu/products.h"

namespace khipu::cpu {

// An op's matrices, as the store holds them.
struct ExpertWeights {
  ExpertWeights(const Experts& experts, WeightStore& store);

  const Experts* op;
  std::vector<const Weights*> gates, ups, downs;
  Roundings input_roundings, inner_roundings;
};

// The most that a plan's Experts ops need. A choice is a token with one of its experts.
struct ExpertLimits {
  size_t choices = 0;
  int outer_width = 0;
  int inner_width = 0;

  void include(const Experts& op, int tokens);
  size_t slices() const { return Multiplier::slices_for(choices, std::max(outer_width, inner_width)); }
  size_t bytes() const {
    return FloatBuffer::bytes_for(choices, outer_width) + FloatBuffer::bytes_for(choices, inner_width);
  }
};

class ExpertMixer {
 public:
  ExpertMixer(Workers& workers, Multiplier& multiplier, const ExpertLimits& limits);

  struct Job {
    const ExpertWeights* weights;
    int tokens;
    FloatRows input;
    FloatRows router_logits;
    FloatRows result;
  };
  void run(const Job& job);

 private:
  struct Choice {
    int expert;
    float weight;
    int row;  // in the buffers, which are in the order of the experts
  };

  static void route(const Experts& op, const float* logits, Choice* choices);
  void group_by_expert(size_t experts, int choices);
  void multiply(const ExpertWeights& weights, bool gated, int choices);

  Workers& workers_;
  Multiplier& multiplier_;
  std::vector<Choice> choices_;  // token after token, the best first
  std::vector<int> ends_;        // of each expert's rows
  std::vector<Product> products_;
  FloatBuffer outer_;  // the experts' inputs, and then their results
  FloatBuffer inner_;
};

}  // namespace khipu::cpu
