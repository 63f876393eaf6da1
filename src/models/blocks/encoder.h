// Attention that sees a whole input at once, and keeps nothing after its step.
#pragma once

#include "models/blocks/decoder.h"

namespace khipu {

inline Value attend_both_ways(const Scope& layer, const Heads& heads, Window window = {}) {
  return attend(layer, heads, {.scale = score_scale(layer, heads.sizes.key_width), .window = window},
                Track::Life::kStep);
}

}  // namespace khipu
