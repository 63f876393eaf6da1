// Gives each node, track and state of a network its home. It knows neither tensors' names nor the devices' sizes.
#pragma once

#include <functional>

#include "compute/network.h"

namespace khipu {

struct Placement {
  std::vector<int> layer_homes;  // for each layer, and then for the output
  std::function<std::optional<int>(const Matrix&)> layer_of;
  std::function<std::optional<int>(const Matrix&)> forced_home;  // it takes the whole op along
  int cpu_expert_layers = 0;                                     // the experts of the first so many stay on the CPU
  bool memory_on_cpu = false;                                    // tracks and states, with the ops that use them
};

// A matrix outside the layers goes with the next layer, and an op without one with the op before. Tables that are
// looked up stay on the CPU unless they are forced, and so does an op that a GPU cannot run.
Network place(Network network, const Placement& placement);

}  // namespace khipu
