// DeepSeek V4's attention. One row serves all heads as both key and value, so its last channels, which turn with the
// position, are turned back in the result. A query reads a short window of tokens' rows, and beyond it rows that each
// stand for a group of tokens, under one softmax.
#pragma once

#include <functional>
#include <map>

#include "models/blocks/indexer.h"

namespace khipu {

// The compressed rows that a layer reads.
struct Compressed {
  int track = 0;
  std::optional<Value> list;  // from a Select; without it, all
};

class CompressedAttention {
 public:
  // It is called for the layers that have a ratio, with the queries' normalised latent.
  using Compress = std::function<Compressed(const Scope& layer, Value input, Value query_latent)>;

  CompressedAttention(const Scope& model, bool normalises_queries);

  // From the projections to attn_output_b.
  Value attend(const Scope& layer, Value input, const Compress& compress) const;

  // Tokens to a compressed row; 0 in a layer that has only the window.
  static int ratio(const Scope& layer);
  // A pooled row, turned to its group's first position.
  Value place(const Scope& layer, Value row);
  // Places it, and returns a new track of such rows.
  int store(const Scope& layer, Value row);
  IndexQueries index_queries(const Scope& layer, Value input, Value query_latent) const;

 private:
  struct Angles {
    Value forth, back;
  };

  Value rotate_ends(const Scope& layer, Value heads, int width, Value angles) const;

  bool normalises_queries_;
  RopeSettings far_settings_;
  Angles near_, far_;  // for the layers without a ratio, and with one
  std::map<int, Value> group_angles_;
};

}  // namespace khipu
