// DeepSeek V4.1's tables of n-grams. Its checkpoints hold none of the hash's constants: the reference code works them
// out when it starts, and so does this.
#pragma once

#include <vector>

#include "models/conversion/conversion.h"

namespace khipu {

// After the embeddings.
void map_engrams(const Conversion& model, const std::vector<Conversion>& layers);

}  // namespace khipu
