#include "models/blocks/indexer.h"

#include <fmt/format.h>

#include <utility>

namespace khipu {

IndexSizes::IndexSizes(const Scope& layer)
    : heads(layer.count("attention.indexer.head_count", kMaxHeads)),
      width(layer.count("attention.indexer.key_length", kMaxHeadWidth)),
      top_k(layer.count("attention.indexer.top_k", Select::kMaxCount)) {}

int store_index_keys(const Scope& layer, Value keys, int stride) {
  const int track = layer.add_track({.heads = 1,
                                     .key_width = keys.width,
                                     .value_width = keys.width,
                                     .values_in_keys = true,
                                     .stride = stride,
                                     .gathered = true},
                                    Scope::Rounding::kToFloats);
  layer.add(Store{track}, {keys});
  return track;
}

IndexQueries lightning_queries(const Scope& layer, Value input, Value query_latent,
                               const std::optional<Rotary>& rotary) {
  const IndexSizes sizes(layer);
  const Value weights = project(layer, "indexer.proj", input, sizes.heads);
  const Value queries = project(layer, "indexer.attn_q_b", query_latent, sizes.heads * sizes.width);
  return {rotary ? rotate(layer, queries, sizes.width, *rotary) : queries, weights};
}

Value lightning_key(const Scope& layer, Value input) {
  const int width = IndexSizes(layer).width;
  // The reference code does not pass the model's epsilon to this norm.
  const Norm norm{Norm::Kind::kLayer, 1e-6F, layer.weights("indexer.k_norm", width),
                  layer.bias("indexer.k_norm", width)};
  return layer.add(norm, {project(layer, "indexer.attn_k", input, width)});
}

// DeepSeek also turns queries and keys by a Hadamard matrix, for the sake of 8-bit floats. That changes no product.
Selection select_rows(const Scope& layer, Value input, Value query_latent, const Rotary& rotary) {
  const IndexSizes sizes(layer);
  const int track = store_index_keys(layer, rotate(layer, lightning_key(layer, input), sizes.width, rotary));
  const IndexQueries index = lightning_queries(layer, input, query_latent, rotary);
  return {layer.add(Select{.track = track, .count = sizes.top_k}, {index.queries, index.weights})};
}

Value pool_groups(const Scope& layer, Value values, std::optional<Value> gates, Pool how) {
  const Value row = gates ? layer.add(Concat{}, {values, *gates}) : values;
  how.gated = gates.has_value();
  how.track = layer.add_track(
      {.heads = 1,
       .key_width = row.width,
       .value_width = row.width,
       .retention = how.overlaps ? Window::sliding(2 * how.group) : Window{Window::Kind::kChunked, how.group},
       .values_in_keys = true},
      Scope::Rounding::kNone);
  layer.add(Store{how.track}, {row});
  return layer.add(std::move(how));
}

int groups_to_select(const Scope& layer, int group) {
  const int tokens = IndexSizes(layer).top_k;
  if (tokens < group) layer.fail_damaged("attention.indexer.top_k", fmt::format("at least a group of {}", group));
  return tokens / group;
}

Rotary group_rotary(const Scope& model, Rotary rotary, const RopeSettings& settings, int group) {
  RopeAngles angles = rope_angles(settings);
  angles.offset = 1 - group;
  rotary.angles = model.add(std::move(angles));
  return rotary;
}

}  // namespace khipu
