// What DeepSeek V3's descendants take from it.
#pragma once

#include "models/blocks/latent_attention.h"
#include "models/conversion/conversion.h"

namespace khipu {

// YaRN's lengthening moves from the channels that turn to the whole score.
LatentAttention deepseek_positions(const Scope& model);
Value deepseek_experts(const Scope& layer, Value input);

// The sizes and the experts.
void map_deepseek_v3_keys(const Conversion& model, int usual_context);
// Follows map_latent_keys.
void map_deepseek_rope(const Conversion& model);
// They follow the trunk's layers, under the same name.
void ignore_draft_layers(const Conversion& model);

}  // namespace khipu
