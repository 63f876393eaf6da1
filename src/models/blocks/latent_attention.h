// Multi-head latent attention (DeepSeek-V2, 2024), always in its absorbed form. A token's row is one latent vector and
// a few channels that carry its position. Each query head is projected into that space and its result out of it, so
// the heads' own keys and values are never formed.
#pragma once

#include <functional>
#include <optional>

#include "models/blocks/attention.h"

namespace khipu {

struct LatentAttention {
  std::optional<Rotary> rotary;                // without it, the position's channels are there but do not turn
  double scale_factor = 1;                     // of the usual 1 / sqrt(key width)
  std::optional<ScaleByPosition> temperature;  // of the queries
  bool own_epsilon = false;                    // the latents' norms have the model's, where DeepSeek's code has 1e-6
  bool gated = false;  // the position's channels have a norm, and each head's result a sigmoid gate
  // The layer's choice of rows, from its input and the queries' normalised latent. Without it, all are read.
  std::function<std::optional<Selection>(const Scope& layer, Value input, Value query_latent)> select;
};

// From the projections to attn_output.
Value latent_attention(const Scope& layer, Value input, const LatentAttention& how = {});

}  // namespace khipu
