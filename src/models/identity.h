// What a saved state names its model and settings by. Users' files hold these digests: see docs/saved-states.md.
#pragma once

#include "memory/saved_state.h"
#include "models/model.h"

namespace khipu {

// `options` are those that the model was opened with. It reads at most 256 KiB of each tensor.
StateIdentity state_identity(const Model& model, const ModelOptions& options);

}  // namespace khipu
