// Runs Experts ops. Tokens are grouped by expert, so that a step reads each expert's weights once.
#pragma once

#include <vector>

#include "compute/cpu/products.h"
#include "compute/ops/experts.h"

namespace khipu::cpu {

// An op's matrices, as the store holds them.
struct ExpertWeights {
  ExpertWeights(const Experts& experts, WeightStore& store);

  const Experts* op;
  std::vector<const Weights*> gates, ups, downs;
  Roundings input_roundings, inner_roundings;
};

class ExpertMixer {
 public:
  // Each has a row for every choice: a token with one of its experts.
  struct Buffers {
    const FloatRows& outer;  // the experts' inputs, and then their results
    const FloatRows& inner;
  };
  ExpertMixer(Workers& workers, Multiplier& multiplier, Buffers buffers, size_t choices);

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
  const FloatRows& outer_;
  const FloatRows& inner_;
};

}  // namespace khipu::cpu
