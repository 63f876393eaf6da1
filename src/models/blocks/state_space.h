// Mamba's selective state spaces, which stand where attention would.
#pragma once

#include "models/scope.h"

namespace khipu {

// Each channel has its own step, and each value of its state its own decay.
Value mamba_mixer(const Scope& layer, Value input);

// Channels come in heads that share a step and a decay, and heads in groups that share B and C.
Value mamba2_mixer(const Scope& layer, Value input);

// The same without the norm before its last projection.
Value unnormalised_mamba2_mixer(const Scope& layer, Value input);

}  // namespace khipu
