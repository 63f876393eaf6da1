// The least work that a step of a plan can take, for stating speed as a share of what the machine allows.
#pragma once

#include <span>

#include "compute/plan.h"

namespace khipu {

// One sequence's part of a step. Its positions are taken to be its row numbers.
struct SequenceLoad {
  int earlier_rows = 0;
  int tokens = 0;
  int outputs = 0;  // the last so many of its tokens
  int source_rows = 0;
};

struct StepCost {
  double bytes = 0;  // of weights, stored rows and states, each read once
  double multiply_adds = 0;
};

// Counts products, attention and scans, and takes every expert to be as likely as any other.
StepCost step_cost(const Plan& plan, std::span<const SequenceLoad> loads);

}  // namespace khipu
