// The part of the Llama family that others build on.
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

// The keys of a "mistral" config, which also occurs as the text part of other models.
void map_mistral_keys(const Conversion& model);

}  // namespace khipu
