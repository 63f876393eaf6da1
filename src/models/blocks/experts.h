// Mixtures of experts.
#pragma once

#include <functional>

#include "compute/ops/experts.h"
#include "models/scope.h"

namespace khipu {

// What a family assumes where the file is silent.
struct Mixture {
  Activation activation = Activation::kSilu;
  Routing::Scores scores = Routing::Scores::kSoftmax;  // expert_gating_func
  bool renormalise = true;                             // expert_weights_norm
  bool gated = true;
  bool weighs_input = false;
};

// The experts that the logits choose, with the selection bias, groups, scales and biases that the file has.
Value routed_experts(const Scope& layer, Value input, Value router_logits, const Mixture& mixture = {});

// The router and its experts, which may work in a narrower space. Shared experts are added, through their own gate if
// they have one.
Value mixture_of_experts(const Scope& layer, Value input, const Mixture& mixture = {});

// Experts if the model has them and this is not one of its dense layers.
std::function<Value(const Scope& layer, Value input)> dense_or_experts(const Mixture& mixture);

}  // namespace khipu
