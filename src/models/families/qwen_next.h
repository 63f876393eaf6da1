// The blocks that Qwen's hybrids share.
#pragma once

#include "models/blocks/attention.h"
#include "models/blocks/delta_net.h"

namespace khipu {

bool is_recurrent(const Scope& layer);
// attn_q holds each head's query, and then the gate of its result.
Value gated_attention(const Scope& layer, Value input, const Rotary& rotary,
                      const std::optional<Selection>& selection = {});
Value delta_mixer(const Scope& layer, Value input, DeltaRule::Sharing sharing,
                  Activation gate_activation = Activation::kSilu);

}  // namespace khipu
