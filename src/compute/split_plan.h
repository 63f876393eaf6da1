// A plan as one plan for each home, which take turns and hand values over through the host's memory.
#pragma once

#include <functional>
#include <map>

#include "compute/plan.h"

namespace khipu {

struct SplitPlan {
  struct Turn {
    int home = 0;
    int segment = 0;
  };

  // new_buffer(node) gives host memory for the node's rows, which every home can reach.
  SplitPlan(const Plan& plan, const std::function<FloatRows(const Node&)>& new_buffer);

  std::map<int, Plan> parts;  // by home
  std::vector<Turn> turns;
  FloatRows output, hidden;
};

}  // namespace khipu
