// Chooses a token's experts. It is a few hundred operations beside the experts' millions, so all kernel sets share it.
#pragma once

#include <span>

#include "base/token.h"
#include "compute/cpu/kernels.h"
#include "compute/ops/experts.h"

namespace khipu::cpu {

struct Choice {
  int index;  // of the expert
  float weight;
};

inline size_t routing_scratch_floats(size_t experts) { return 3 * experts; }

// Fills `routing.used` choices, the best first. Whatever the logits, they are experts that exist.
void route(const RowKernels& kernels, const Routing& routing, Token token, std::span<const float> logits,
           float* scratch, Choice* choices);

}  // namespace khipu::cpu
