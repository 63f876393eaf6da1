// Gated delta nets (Yang et al., 2024), which stand where attention would.
#pragma once

#include "compute/ops/delta_rule.h"
#include "models/scope.h"

namespace khipu {

struct DeltaInputs {
  Value queries, keys, values;  // after their convolution
  Value raw_steps;              // one for each value head, or for each of its key channels
  Value raw_rates;              // one for each value head
  Value gate;                   // as wide as the values
  Activation gate_activation = Activation::kSilu;
};

// From the convolved projections to the gated norm of each head, with ssm_a, ssm_dt.bias and ssm_norm.
Value delta_net(const Scope& layer, DeltaRule rule, const DeltaInputs& inputs);

// Kimi's whole block, with a decay for each key channel: from the projections to attn_output.
Value channel_delta_net(const Scope& layer, Value input);

}  // namespace khipu
