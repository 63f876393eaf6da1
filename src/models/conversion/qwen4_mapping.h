// The checkpoints of Qwen4 (experimental).
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

void map_qwen4exp(const Conversion& checkpoint);

}  // namespace khipu
