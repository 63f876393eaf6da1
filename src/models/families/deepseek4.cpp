// DeepSeek V4: compressed attention on four streams. A layer either compresses lightly, with overlapping groups, and
// reads the rows that its index chooses; or heavily, and reads them all. The first layers choose experts by token id.
#include "models/blocks/compressed_attention.h"
#include "models/blocks/draft_layer.h"
#include "models/blocks/experts.h"
#include "models/blocks/streams.h"
#include "models/conversion/deepseek4_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr int kIndexedRatio = 4;

Value compress(const Scope& layer, const std::string& module, Value input, int width) {
  const int group = CompressedAttention::ratio(layer);
  const bool overlaps = group == kIndexedRatio;
  const int projected = overlaps ? 2 * width : width;
  const Value values = project(layer, module + "_kv", input, projected);
  const Value gates = project(layer, module + "_gate", input, projected);
  const Pool pool{
      .group = group, .overlaps = overlaps, .biases = layer.values(module + "_ape.weight", {projected, group})};
  return normalise(layer, module + "_norm", pool_groups(layer, values, gates, pool));
}

Value describe(const Scope& model) {
  Streams streams(model, spread(model, embed_tokens(model)));
  CompressedAttention attention(model, /*normalises_queries=*/true);
  const auto own_rows = [&](const Scope& layer, Value input, Value query_latent) {
    Compressed rows{attention.store(layer, compress(layer, "attn_compressor", input, head_width(layer)))};
    if (CompressedAttention::ratio(layer) != kIndexedRatio) return rows;
    const IndexSizes sizes(layer);
    const Value keys = attention.place(layer, compress(layer, "indexer_compressor", input, sizes.width));
    const Select select{.track = store_index_keys(layer, keys, kIndexedRatio), .count = sizes.top_k};
    const IndexQueries index = attention.index_queries(layer, input, query_latent);
    rows.list = layer.add(select, {index.queries, index.weights});
    return rows;
  };
  const Decoder decoder{
      .mixer = [&](const Scope& layer, Value input) { return attention.attend(layer, input, own_rows); },
      .feed_forward = dense_or_experts({.scores = Routing::Scores::kRootSoftplus})};
  for (const Scope& layer : model.layers()) streams.run_layer(layer, decoder);
  const Value logits = output_head(model, normalise(model, "output_norm", streams.read(model, "output_hc")));
  add_draft_layer(model, streams.all, [&](const Scope& layer, Value input) {
    Streams own(model, input);
    own.run_layer(layer, decoder);
    // A file that holds only this layer has its weights for reading the streams in the place of the model's.
    const Value read =
        layer.has_module("nextn.hc_head_fn") ? own.read(layer, "nextn.hc_head") : own.read(layer.model(), "output_hc");
    return DraftResult{own.all, normalise_draft(model, layer, read)};
  });
  return logits;
}

}  // namespace

Family deepseek4_family() { return {"deepseek4", describe, {{"deepseek_v4", map_deepseek4}}}; }

}  // namespace khipu
