#include "models/blocks/ngrams.h"

#include <algorithm>
#include <cmath>

#include "models/blocks/streams.h"

namespace khipu {

std::optional<NgramLookup> ngram_lookup(const Scope& layer) {
  const std::vector<int> layers = layer.array<int>("ple.layers");
  const size_t place = std::ranges::find(layers, layer.index()) - layers.begin();
  if (place == layers.size()) return std::nullopt;
  const size_t tokens = layer.count("ple.ngram_size", kMaxNgramTokens);
  const size_t heads = (tokens - 1) * layer.count("ple.heads_per_ngram", kMaxHeads);
  // Each key has the layers' values end to end.
  const auto own = [&](std::string_view key, size_t count) {
    const std::vector<uint64_t> all = layer.array<uint64_t>(key, count * layers.size());
    return std::vector(all.data() + place * count, all.data() + (place + 1) * count);
  };
  NgramLookup lookup{
      .table = layer.model().table("per_layer_token_embd", layer.count("embedding_length_per_layer_input")),
      .multipliers = own("ple.layer_multipliers", tokens)};
  const std::vector<uint64_t> sizes = own("ple.head_vocab_sizes", heads);
  for (const uint64_t offset : own("ple.head_offsets", heads))
    lookup.heads.push_back({offset, sizes[lookup.heads.size()]});
  return lookup;
}

Value gate_ngrams(const Scope& layer, Value products, Value value) {
  const Value means = layer.add(Statistic{.parts = stream_count(layer)}, {products});
  const Value roots = layer.add(Activate{Activation::kSignedRoot}, {scaled(layer, means, std::sqrt(value.width))});
  return layer.add(MixStreams{1}, {value, layer.add(Activate{Activation::kSigmoid}, {roots})});
}

}  // namespace khipu
