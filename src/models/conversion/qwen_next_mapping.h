// The checkpoints of Qwen3-Next and Qwen3.5, whose delta nets are regrouped on the way to GGUF.
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

void map_qwen3next(const Conversion& checkpoint);
void map_qwen35(const Conversion& checkpoint);
void map_qwen35moe(const Conversion& checkpoint);

}  // namespace khipu
