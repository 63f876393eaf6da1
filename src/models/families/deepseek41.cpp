// DeepSeek V4.1: V4 in which a few layers make compressed rows, a few more choose among them, and the others take both
// from below. One layer also chooses blocks, to which the later choices are confined. Some layers add n-grams.
#include <algorithm>

#include "models/blocks/compressed_attention.h"
#include "models/blocks/experts.h"
#include "models/blocks/ngrams.h"
#include "models/blocks/streams.h"
#include "models/conversion/deepseek4_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

bool is_listed(const Scope& layer, std::string_view key) {
  return std::ranges::count(layer.array<int>(key), layer.index()) > 0;
}

// Call it for each layer that has a ratio, in order.
class SharedRows {
 public:
  explicit SharedRows(CompressedAttention& attention) : attention_(&attention) {}

  Compressed operator()(const Scope& layer, Value input, Value query_latent) {
    constexpr std::string_view kMakers = "attention.kv_source_layers";
    constexpr std::string_view kChoosers = "attention.indexer.source_layers";
    if (is_listed(layer, kMakers)) make(layer, input);
    if (ratio_ != CompressedAttention::ratio(layer)) layer.fail_damaged(kMakers, "a layer for each change of ratio");
    if (is_listed(layer, kChoosers)) choose(layer, attention_->index_queries(layer, input, query_latent));
    if (!rows_.list) layer.fail_damaged(kChoosers, "at least the layers that make rows");
    return rows_;
  }

 private:
  void make(const Scope& layer, Value input) {
    constexpr std::string_view kRatios = "attention.compress_ratios";
    const int ratio = CompressedAttention::ratio(layer);
    if (blocks_ && ratio != ratio_) layer.fail_damaged(kRatios, "alike above the layer that chooses blocks");
    ratio_ = ratio;
    Value row = project(layer, "attn_compressor_kv", input, head_width(layer));
    if (ratio > 1)
      row = pool_groups(layer, row, project(layer, "attn_compressor_gate", input, row.width), {.group = ratio});
    row = normalise(layer, "attn_compressor_norm", row);
    const Value key =
        normalise(layer, "indexer.k_norm", project(layer, "indexer.attn_k", row, IndexSizes(layer).width));
    rows_ = {attention_->store(layer, row)};
    index_track_ = store_index_keys(layer, attention_->place(layer, key), ratio);
  }

  void choose(const Scope& layer, const IndexQueries& index) {
    constexpr std::string_view kBlockChooser = "attention.indexer.candidate_source_layer";
    std::vector<Value> inputs = {index.queries, index.weights};
    if (blocks_) inputs.push_back(*blocks_);
    rows_.list =
        layer.add(Select{.track = index_track_, .count = IndexSizes(layer).top_k, .candidate_run = block_}, inputs);
    if (layer.layer_item(kBlockChooser, -1) != layer.index()) return;
    block_ = layer.count("attention.indexer.candidate_block_size", kMaxGroupTokens);
    const int count = layer.count("attention.indexer.candidate_top_k_blocks", Select::kMaxCount);
    blocks_ = layer.add(Select{.track = index_track_, .count = count, .block = block_, .newest = 1}, inputs);
  }

  CompressedAttention* attention_;
  int ratio_ = 0;
  Compressed rows_;
  int index_track_ = 0;
  std::optional<Value> blocks_;
  int block_ = 0;  // rows in each of those
};

// Tokens that differ only in case, accents or spaces hash alike.
Value add_ngrams(const Scope& layer, Value streams, NgramLookup lookup) {
  const int width = layer.count("embedding_length");
  lookup.classes = layer.array<int>("engram.token_map", layer.vocabulary_size());
  lookup.filler_class =
      lookup.classes[layer.count_or_zero("engram.pad_token_id", static_cast<int>(lookup.classes.size()) - 1)];
  const std::vector<Value> parts =
      project_parts(layer, "engram_kv", layer.add(std::move(lookup)), {streams.width, width});
  const Value products =
      layer.add(Multiply{}, {normalise_runs(layer, streams, width), normalise_runs(layer, parts[0], width)});
  const Affine weights{layer.values("engram_gate.weight", {width, stream_count(layer)})};
  return layer.add(Add{}, {streams, gate_ngrams(layer, layer.add(weights, {products}), parts[1])});
}

Value describe(const Scope& model) {
  Streams streams(model, spread(model, embed_tokens(model)), /*lags=*/true);
  CompressedAttention attention(model, /*normalises_queries=*/false);
  SharedRows rows(attention);
  const Decoder decoder{
      .mixer = [&](const Scope& layer, Value input) { return attention.attend(layer, input, std::ref(rows)); },
      .feed_forward = dense_or_experts({.scores = Routing::Scores::kRootSoftplus})};
  for (const Scope& layer : model.layers()) {
    if (std::optional<NgramLookup> lookup = ngram_lookup(layer)) {
      streams.all = add_ngrams(layer, streams.all, std::move(*lookup));
    }
    streams.run_layer(layer, decoder);
  }
  return output_head(model, normalise(model, "output_norm", streams.read(model, "")));
}

}  // namespace

Family deepseek41_family() {
  return {"deepseek41", describe, {{"deepseek_v41", map_deepseek41}, {"deepseek_v41_text", map_deepseek41}}};
}

}  // namespace khipu
