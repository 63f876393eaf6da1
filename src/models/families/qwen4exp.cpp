// Qwen4 (experimental): Qwen3.5 on four gated streams, with embeddings of n-grams. An index scores the means of groups
// of tokens, and a query reads the best groups and the open one.
#include "compute/ops/scans.h"
#include "models/blocks/convolution.h"
#include "models/blocks/indexer.h"
#include "models/blocks/ngrams.h"
#include "models/blocks/streams.h"
#include "models/conversion/qwen4_mapping.h"
#include "models/families/qwen_next.h"
#include "models/family.h"

namespace khipu {
namespace {

// Each stream by itself, with weights of its own.
Value normalise_streams(const Scope& scope, std::string_view name, Value streams) {
  const int count = stream_count(scope);
  Norm each = norm(scope, Norm::Kind::kRms, name, streams.width);
  each.run = streams.width / count;
  return scope.add(std::move(each), {streams});
}

// The mean of the normalised streams, each channel of which has a gate.
Value read_streams(const Scope& scope, const std::string& module, Value normed, Value narrow) {
  const int count = stream_count(scope);
  const Value inner = scope.add(Activate{Activation::kSilu}, {scaled(scope, narrow, 1.0 / count)});
  const Value gates = project(scope, module + "_up", inner, normed.width);
  return scope.add(MixStreams{count}, {scope.add(Activate{Activation::kSigmoid}, {gates, normed})});
}

Value run_block(const Scope& layer, const std::string& module, Value streams, const Block& block) {
  const int count = stream_count(layer);
  const Value normed = normalise_streams(layer, module + "_norm", streams);
  const auto [narrow, raw_shares] =
      project_pair(layer, module + "_down_inject", normed, {module + "_down", layer.count("hyper_connection.low_rank")},
                   {module + "_inject", count});
  const Value result = block(layer, read_streams(layer, module, normed, narrow));
  const Value shares = layer.add(Activate{Activation::kSigmoid}, {scaled(layer, raw_shares, 1.0 / count)});
  return layer.add(Add{}, {streams, layer.add(MixStreams{1}, {result, scaled(layer, shares, 2)})});
}

Value add_ngrams(const Scope& layer, Value streams, NgramLookup lookup) {
  lookup.boundary = lookup.filler_class = layer.count_or_zero("ple.eos_token_id");
  const auto dilation = static_cast<int>(lookup.multipliers.size());
  const Value rows = layer.add(std::move(lookup));
  const Value keys = project(layer, "ple_key", rows, streams.width);
  const Value value = project(layer, "ple_value", rows, layer.count("embedding_length"));
  const Value products = layer.add(Multiply{}, {normalise_streams(layer, "ple_norm_key", keys),
                                                normalise_streams(layer, "ple_norm_query", streams)});
  const Value gated = gate_ngrams(layer, products, value);
  const Value smoothed =
      causal_convolution(layer, "ple_conv1d", normalise_streams(layer, "ple_norm_conv", gated),
                         layer.count("ple.conv_kernel", Convolve::kMaxTaps), Activation::kSilu, dilation);
  return layer.add(Add{}, {streams, layer.add(Add{}, {gated, smoothed})});
}

std::optional<Selection> select_groups(const Scope& layer, Value input, const Rotary& rotary) {
  const int group = layer.count_or_zero("attention.compress_ratios", kMaxGroupTokens);
  if (group == 0) return std::nullopt;
  const IndexSizes sizes(layer);
  const Value raw_queries = project(layer, "indexer.q_proj", input, sizes.heads * sizes.width);
  const Value means = pool_groups(layer, project(layer, "indexer.k_proj", input, sizes.width), {}, {.group = group});
  const Value keys = rotate(layer, normalise(layer, "indexer.k_norm", means), sizes.width,
                            group_rotary(layer, rotary, rope_settings(layer.model()), group));
  const Select select{.track = store_index_keys(layer, keys, group),
                      .score = Select::Score::kSummed,
                      .count = groups_to_select(layer, group)};
  const Value queries = layer.add(norm(layer, Norm::Kind::kRms, "indexer.q_norm", sizes.width), {raw_queries});
  return Selection{layer.add(select, {rotate(layer, queries, sizes.width, rotary)}), {.run = group, .tail = true}};
}

Value describe(const Scope& model) {
  Value streams = spread(model, embed_tokens(model));
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto mixer = [&](const Scope& layer, Value input) {
    if (is_recurrent(layer)) return delta_mixer(layer, input, DeltaRule::Sharing::kTiled, Activation::kSigmoid);
    return gated_attention(layer, input, rotary, select_groups(layer, input, rotary));
  };
  for (const Scope& layer : model.layers()) {
    if (std::optional<NgramLookup> lookup = ngram_lookup(layer))
      streams = add_ngrams(layer, streams, std::move(*lookup));
    streams = run_block(layer, "hc_ffn", run_block(layer, "hc_attn", streams, mixer), swiglu);
  }
  const Value normed = normalise_streams(model, "output_hc_norm", streams);
  const Value narrow = project(model, "output_hc_down", normed, model.count("hyper_connection.low_rank"));
  return output_head(model, read_streams(model, "output_hc", normed, narrow));
}

}  // namespace

Family qwen4exp_family() {
  return {"qwen4exp", describe, {{"qwen4_exp", map_qwen4exp}, {"qwen4_exp_text", map_qwen4exp}}};
}

}  // namespace khipu
