// Indexes: small keys, kept beside a layer's rows, by which a query chooses the rows that it reads.
#pragma once

#include <optional>

#include "compute/ops/history.h"
#include "compute/ops/selection.h"
#include "models/blocks/attention.h"

namespace khipu {

struct IndexSizes {
  explicit IndexSizes(const Scope& layer);

  int heads;
  int width;
  int top_k;
};

// Returns a new track of the keys, with a row for each `stride` tokens. It is never quantised: a rounded score would
// change which rows are read, and the keys are a small part of the cache.
int store_index_keys(const Scope& layer, Value keys, int stride = 1);

// The queries and their weights of DeepSeek's lightning indexer. Their scales are left out, as only the order counts.
struct IndexQueries {
  Value queries, weights;
};
IndexQueries lightning_queries(const Scope& layer, Value input, Value query_latent,
                               const std::optional<Rotary>& rotary);
// Its key, before any position.
Value lightning_key(const Scope& layer, Value input);
// DeepSeek sparse attention: the best single rows.
Selection select_rows(const Scope& layer, Value input, Value query_latent, const Rotary& rotary);

// Keeps the rows of the open group in a window, and pools each group as it ends. `how.track` is set here.
Value pool_groups(const Scope& layer, Value values, std::optional<Value> gates, Pool how);
// How many groups of that size fit attention.indexer.top_k, which counts tokens.
int groups_to_select(const Scope& layer, int group);
// The angles of the first token of the group that a token ends.
Rotary group_rotary(const Scope& model, Rotary rotary, const RopeSettings& settings, int group);

inline constexpr int kMaxGroupTokens = 1 << 12;

}  // namespace khipu
