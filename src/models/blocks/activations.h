// Activations by the names that transformers gives them, which GGUF files keep.
#pragma once

#include <string_view>

#include "compute/ops/activation.h"
#include "models/settings.h"

namespace khipu {

// `usual` if the key is absent. Throws for a name that no op computes.
Activation named_activation(const Settings& settings, std::string_view key, Activation usual);

}  // namespace khipu
