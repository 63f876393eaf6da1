// A checkpoint's rotary settings, in the old spelling (rope_theta, rope_scaling) or the new (rope_parameters).
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

struct RopeDefaults {
  double theta = 10000;
  int original_context = 0;  // 0: the rope settings' own, or else the whole context
  bool may_be_partial = false;
  bool yarn_means_longrope = false;  // as in the first Phi-3 checkpoints
  double share = 1;                  // of a head's channels that turn. Below 1, it implies `may_be_partial`
  int channels = 0;                  // if set, how many turn, whatever the config's share
  bool round_ramp = true;            // the only value of YaRN's `truncate` that the family computes
  std::string_view layer_type;       // if rope_parameters has a part for each type of layer, the one to read
  std::string_view type = "default";
};

// The object that holds the settings. It may not exist.
Settings rope_section(const Settings& config);

// Follows map_decoder_keys.
void map_rope(const Conversion& model, const RopeDefaults& defaults = {});

// How M-RoPE shares its pairs among time, height and width. Text does not need that, but llama.cpp does.
void map_rope_sections(const Conversion& model, std::vector<int32_t> usual);

// The base of the layers with a window, from rope_parameters.sliding_attention or else `old_key`.
void map_window_rope(const Conversion& model, std::string_view old_key, double usual_theta);

}  // namespace khipu
