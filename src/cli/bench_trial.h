// One test of `khipu bench`: how long it takes, and the least that it could take.
#pragma once

#include <cstdint>
#include <vector>

#include "compute/cost.h"

namespace khipu {

class Context;

// Each stream reads `depth` tokens before the clock starts, then a prompt, and then takes single tokens.
struct Workload {
  int prompt = 0;
  int generated = 0;
  int depth = 0;
  int streams = 1;

  int length() const { return depth + prompt + generated; }
  double timed_tokens() const { return static_cast<double>(prompt + generated) * streams; }
};

struct Trial {
  std::vector<uint64_t> nanoseconds;  // of each repetition
  std::vector<StepCost> steps;        // of one repetition
};

// Throws if the workload cannot fit the context or the machine's memory.
void check_fits(const Context& context, const Workload& work);

Trial run_trial(Context& context, const Workload& work, int repetitions, bool warm_up);

}  // namespace khipu
