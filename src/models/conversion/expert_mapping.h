// A checkpoint's mixtures of experts, in the spellings that the families use.
#pragma once

#include <string_view>

#include "compute/ops/experts.h"
#include "models/conversion/conversion.h"

namespace khipu {

// What transformers assumes for the keys that a config.json leaves out.
struct MixtureDefaults {
  int count = 0;
  int used = 0;
  int width = 0;  // inside an expert
  int shared = 0;
  int groups = 1;
  int groups_used = 1;
  int dense_layers = 0;  // before the first with experts
  double scale = 1;
  bool renormalise = true;
  Routing::Scores scores = Routing::Scores::kSigmoid;  // whatever the config says
  bool may_have_groups = true;
};

// The keys that DeepSeek brought in, under each of their names.
void map_mixture_keys(const Conversion& model, const MixtureDefaults& defaults);

void map_scores(const Conversion& model, Routing::Scores scores);

// swiglu_limit, for every block.
void map_gate_limit(const Conversion& model, double usual);

// The functions below follow expert_count.

// The routed experts under `experts`: one by one, or in stacks.
void map_expert_matrices(const Conversion& layer, std::string_view experts);

// The router, its selection bias and any shared experts, but not the routed ones.
void map_router(const Conversion& layer, std::string_view module);

// map_router, and MODULE.experts.
void map_experts(const Conversion& layer, std::string_view module);

// A dense block, gated or not, if that is what MODULE holds. Otherwise map_experts.
void map_feed_forward(const Conversion& layer, std::string_view module);

}  // namespace khipu
