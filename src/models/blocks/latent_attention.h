// Multi-head latent attention (DeepSeek-V2, 2024), always in its absorbed form. A token's row is one latent vector and
// a few channels that carry its position. Each query head is projected into that space and its result out of it, so
// the heads' own keys and values are never formed.
#pragma once

#include <optional>

#include "models/blocks/rope.h"

namespace khipu {

struct LatentAttention {
  std::optional<Rotary> rotary;                // without it, the position's channels are there but do not turn
  double scale_factor = 1;                     // of the usual 1 / sqrt(key width)
  std::optional<ScaleByPosition> temperature;  // of the queries
};

// From the projections to attn_output.
Value latent_attention(const Scope& layer, Value input, const LatentAttention& how = {});

}  // namespace khipu
