// The checkpoints of DeepSeek V4 and V4.1, which have the names of the publisher's own code.
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

void map_deepseek4(const Conversion& model);
void map_deepseek41(const Conversion& checkpoint);

}  // namespace khipu
