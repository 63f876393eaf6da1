// Embeddings of hashed n-grams (Engram, 2026), which some layers add to the streams. Their table can be hundreds of
// gigabytes. It stays in the mapped file, and a token reads a few rows of it.
#pragma once

#include <optional>

#include "models/scope.h"

namespace khipu {

inline constexpr int kMaxNgramTokens = 16;

// The table, heads and multipliers of a layer that ple.layers names. The family says what stands for no token.
std::optional<NgramLookup> ngram_lookup(const Scope& layer);

// The value, in each stream as far as that stream's query and key agree. `products` has their channels' products.
Value gate_ngrams(const Scope& layer, Value products, Value value);

}  // namespace khipu
