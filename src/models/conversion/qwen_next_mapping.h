// The checkpoints of Qwen3-Next and Qwen3.5, whose delta nets are regrouped on the way to GGUF.
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

void map_qwen3next(const Conversion& checkpoint);
void map_qwen35(const Conversion& checkpoint);
void map_qwen35moe(const Conversion& checkpoint);

// For Qwen3.5's descendants. The keys of its experts' form, which return the layers that are recurrent.
std::vector<bool> map_qwen35moe_keys(const Conversion& model, int usual_experts, int usual_used);
// A layer's delta net or attention.
void map_qwen35_mixer(const Conversion& layer, bool is_recurrent);

}  // namespace khipu
