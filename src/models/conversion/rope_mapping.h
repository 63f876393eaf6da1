// A checkpoint's rotary settings, in the old spelling (rope_theta, rope_scaling) or the new (rope_parameters).
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

struct RopeDefaults {
  double theta = 10000;
  int original_context = 0;  // 0: the rope settings' own, or else the whole context
  bool may_be_partial = false;
  bool yarn_means_longrope = false;  // as in the first Phi-3 checkpoints
};

// The object that holds the settings. It may not exist.
Settings rope_section(const Settings& config);

// Follows map_decoder_keys.
void map_rope(const Conversion& model, const RopeDefaults& defaults = {});

}  // namespace khipu
