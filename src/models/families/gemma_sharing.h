// What Gemma 3n and Gemma 4 share: last layers that read earlier layers' rows, and an embedding for each layer.
#pragma once

#include <optional>
#include <vector>

#include "models/families/gemma.h"

namespace khipu {

// Attention with norms on queries, keys and values, and unscaled scores. The last attention.shared_kv_layers layers
// store nothing: each reads the rows of the last storing layer with the same window. Call it for each layer in order.
class SharingAttention {
 public:
  SharingAttention(const Scope& model, int usual_period);
  // For layers that draft. They store nothing, and read the rows that the target's last layers do, before their own
  // position.
  SharingAttention(const Scope& assistant, const SharingAttention& target);
  Value operator()(const Scope& layer, Value input);

 private:
  int store(const Scope& layer, const Heads& projected, Window window) const;

  WindowRule rule_;
  int window_head_width_;
  int storing_layers_;
  bool drafts_ = false;
  GemmaRotaries rotaries_;
  std::optional<int> full_track_;
  std::optional<int> window_track_;
};

// Each layer's `width` channels, side by side: a second table's row, plus a projection of the token's embedding.
Value embed_for_layers(const Scope& model, Value embedded, int width);

// What a layer adds from its part of those, which `input` gates.
Value gate_layer_embedding(const Scope& layer, Value input, Value layer_embeddings, int width);

// The window, a flag for each layer that has it, and the number of layers that share. Returns how many do not.
inline constexpr int kAllShare = -1;  // whatever the config says
int map_sharing_keys(const Conversion& text, const std::vector<bool>& slides, int usual_window, int usual_shared);

// Queries and the output. The keys and values of a layer that stores none are left out.
void map_sharing_attention(const Conversion& layer, bool stores, bool values_are_keys = false);

// After the token table.
void map_layer_embeddings(const Conversion& text, const std::vector<Conversion>& layers);

}  // namespace khipu
