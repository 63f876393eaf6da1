#pragma once

#include <optional>
#include <string_view>

#include "models/scope.h"

namespace khipu {

// Each channel by itself, over its last `taps` tokens, which become part of the sequence's state.
// With a dilation, those lie so many tokens apart.
Value causal_convolution(const Scope& layer, std::string_view module, Value input, int taps,
                         std::optional<Activation> then = {}, int dilation = 1);

}  // namespace khipu
