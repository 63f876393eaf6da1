// What a saved state names its model and settings by. Users' files hold these digests: see docs/saved-states.md.
#pragma once

#include "memory/saved_state.h"
#include "models/model.h"

namespace khipu {

// `options` are those that the model was opened with. It reads at most 256 KiB of each tensor.
StateIdentity state_identity(const Model& model, const ModelOptions& options);

// Raise it with any change to the bits of a stored row or state, or to their places in a page. A test notices.
inline constexpr uint64_t kArithmeticVersion = 2;

// The same for the disk cache, which may miss but must never be wrong. So where the weights are only sampled, it has
// their files' times as well.
std::vector<uint64_t> cache_identity(const Model& model, const ModelOptions& options);

}  // namespace khipu
