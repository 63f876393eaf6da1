// Runs Experts ops. Tokens are grouped by expert, so that a step reads each expert's weights once.
#pragma once

#include <vector>

#include <functional>

#include "compute/cpu/products.h"
#include "compute/cpu/routing.h"
#include "compute/device.h"

namespace khipu::cpu {

// An op's products, with the matrices as the store holds them.
struct ExpertWeights {
  ExpertWeights(const Experts& experts, const std::function<Factor(const Linear&)>& hold);

  const Experts* op;
  std::vector<Product> inward, outward;  // for each expert: to its inner width, and back
  Roundings input_roundings, inner_roundings;
  bool reads_floats = false;  // some inward matrix is not quantised, or is adapted
};

class ExpertMixer {
 public:
  struct Buffers {
    // These two have a row for every choice: a token with one of its experts.
    const FloatRows& outer;  // the experts' inputs, and then their results
    const FloatRows& inner;
    const FloatRows& routing;  // routing_scratch_floats for each thread
  };
  ExpertMixer(Workers& workers, Multiplier& multiplier, Buffers buffers, size_t choices);

  struct Job {
    const ExpertWeights* weights;
    const Step* step;
    std::span<const int> tokens;  // for each row, its index in the step
    FloatRows input;
    FloatRows router_logits;
    FloatRows result;
    const float* const* adapter_scales;  // may be null
  };
  void run(const Job& job);

 private:
  void group_by_expert(size_t experts, int choices);
  void hand_out(const Job& job, int token);
  void multiply(std::span<const Product> by_expert, FloatRows input, FloatRows result);

  Workers& workers_;
  Multiplier& multiplier_;
  Buffers buffers_;
  std::vector<Choice> choices_;       // token after token
  std::vector<int> rows_;             // of each choice in the buffers, which are in the order of the experts
  std::vector<const float*> scales_;  // the adapters', for each of those rows
  std::vector<int> ends_;             // of each expert's rows
  std::vector<Product> products_;
};

}  // namespace khipu::cpu
