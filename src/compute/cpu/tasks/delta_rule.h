#pragma once

#include "compute/float_rows.h"
#include "compute/math_constants.h"
#include "compute/ops/delta_rule.h"

namespace khipu::cpu {

// Neighbouring strips of one head's state, through consecutive tokens of one sequence. All rows have one per token.
struct DeltaTask {
  int tokens = 0;  // at least one
  int key_width = 0;
  int columns = 0;  // value channels, from the start of a strip
  FloatRows queries;
  FloatRows keys;
  FloatRows values;
  FloatRows log_decays;
  bool decay_per_channel = false;
  FloatRows rates;
  float* state = nullptr;  // [strip][key_width][DeltaRule::kStripWidth]
  FloatRows result;
  float* scratch = nullptr;  // key_width floats, with room for whole vectors
};

}  // namespace khipu::cpu
