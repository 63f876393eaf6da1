// A checkpoint's latent attention, in DeepSeek's spelling.
#pragma once

#include "models/conversion/conversion.h"

namespace khipu {

// What transformers assumes for the keys that a config.json leaves out.
struct LatentDefaults {
  int query_rank = 1536;  // 0: queries are projected in one step
  int rank = 512;
  int plain_width = 128;
  int rotary_width = 64;
  int value_width = 128;
};

// The ranks and the heads' widths. attention.head_count_kv is left to the family.
void map_latent_keys(const Conversion& model, const LatentDefaults& defaults = {});

// For a model whose layers differ in size.
struct LatentLayerKind {
  int heads = 0;       // 0: attention.head_count
  std::string suffix;  // of the keys that give its other sizes
};

// The layer's self_attn. Follows the keys.
void map_latent_attention(const Conversion& layer, const LatentLayerKind& kind = {});

}  // namespace khipu
