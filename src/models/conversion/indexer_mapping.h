// A checkpoint's indexers, and its streams, in DeepSeek's spelling.
#pragma once

#include <vector>

#include "models/conversion/conversion.h"

namespace khipu {

// The arguments are what transformers assumes.
void map_index_keys(const Conversion& model, int usual_heads, int usual_top_k);
// Sets and returns which layers have an indexer of their own. The others take the choice of the last that has.
std::vector<bool> map_indexing_layers(const Conversion& model);
// The layer's self_attn.indexer.
void map_lightning_indexer(const Conversion& layer);

void map_stream_keys(const Conversion& model);
// FROM_fn, FROM_base and FROM_scale.
void map_stream_weights(const Conversion& part, std::string_view from, std::string_view to);

}  // namespace khipu
