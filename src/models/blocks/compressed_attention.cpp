#include "models/blocks/compressed_attention.h"

#include <fmt/format.h>

#include <utility>

#include "models/blocks/decoder.h"

namespace khipu {
namespace {

constexpr Rope::Pairing kPairing = Rope::Pairing::kAdjacent;

int store_rows(const Scope& layer, Value row, Track track) {
  track.heads = 1;
  track.key_width = track.value_width = row.width;
  track.values_in_keys = true;
  const int index = layer.add_track(track);
  layer.add(Store{index}, {row});
  return index;
}

// Each group of heads is narrowed by itself.
Value project_groups(const Scope& layer, Value mixed) {
  constexpr std::string_view kGroups = "attention.output_group_count";
  const int groups = layer.count(kGroups, kMaxHeads);
  if (mixed.width % groups != 0) layer.fail_damaged(kGroups, fmt::format("a divisor of {} channels", mixed.width));
  HeadLinear narrow{
      layer.stack("attn_output_a", mixed.width / groups, layer.count("attention.output_lora_rank"), groups)};
  return project_output(layer, layer.add(std::move(narrow), {mixed}), "attn_output_b");
}

}  // namespace

// Only the layers with a ratio see far, so only they are stretched, and without YaRN's lengthening.
CompressedAttention::CompressedAttention(const Scope& model, bool normalises_queries)
    : normalises_queries_(normalises_queries), far_settings_(rope_settings(model)) {
  const auto both_ways = [&](const RopeSettings& settings) {
    RopeAngles back = rope_angles(settings);
    for (float& frequency : back.frequencies) frequency = -frequency;
    return Angles{add_rotary(model, kPairing, settings).angles, model.add(std::move(back))};
  };
  near_ = both_ways({.channels = far_settings_.channels, .base = far_settings_.base});
  far_settings_.base = model.positive("attention.compress_rope_freq_base");
  far_settings_.magnitude = 1;
  far_ = both_ways(far_settings_);
}

int CompressedAttention::ratio(const Scope& layer) {
  constexpr std::string_view kRatios = "attention.compress_ratios";
  const int ratio = layer.layer_item(kRatios, 0);
  if (ratio < 0 || ratio > kMaxGroupTokens) layer.fail_damaged(kRatios, fmt::format("from 0 to {}", kMaxGroupTokens));
  return ratio;
}

Value CompressedAttention::rotate_ends(const Scope& layer, Value heads, int width, Value angles) const {
  return layer.add(Rope{width, kPairing, width - far_settings_.channels}, {heads, angles});
}

Value CompressedAttention::place(const Scope& layer, Value row) {
  const int group = ratio(layer);
  if (!group_angles_.contains(group)) group_angles_[group] = group_rotary(layer, {}, far_settings_, group).angles;
  return rotate_ends(layer, row, row.width, group_angles_[group]);
}

int CompressedAttention::store(const Scope& layer, Value row) {
  return store_rows(layer, place(layer, row), {.stride = ratio(layer), .gathered = true});
}

IndexQueries CompressedAttention::index_queries(const Scope& layer, Value input, Value query_latent) const {
  return lightning_queries(layer, input, query_latent,
                           Rotary{far_.forth, kPairing, IndexSizes(layer).width - far_settings_.channels});
}

Value CompressedAttention::attend(const Scope& layer, Value input, const Compress& compress) const {
  const int heads = layer.count("attention.head_count", kMaxHeads);
  const int width = head_width(layer);
  const bool compresses = ratio(layer) > 0;
  const Angles& angles = compresses ? far_ : near_;
  const Window window = Window::sliding(layer.count("attention.sliding_window", kMaxContext));

  const Value raw_latent = project(layer, "attn_q_a", input, layer.count("attention.q_lora_rank"));
  const Value row = normalise(layer, "attn_kv_a_norm", project(layer, "attn_kv", input, width));
  Attend how{.track = store_rows(layer, rotate_ends(layer, row, width, angles.forth),
                                 {.retention = window, .gathered = compresses}),
             .scale = score_scale(layer, width),
             .sinks = layer.weights("attn_sinks", heads)};
  const Value query_latent = normalise(layer, "attn_q_a_norm", raw_latent);
  Value queries = project(layer, "attn_q_b", query_latent, heads * width);
  if (normalises_queries_) queries = normalise_runs(layer, queries, width);
  std::vector<Value> inputs = {rotate_ends(layer, queries, width, angles.forth)};
  if (compresses) {
    const Compressed compressed = compress(layer, input, query_latent);
    how.gathering = {.recent_track = std::exchange(how.track, compressed.track)};
    if (compressed.list) inputs.push_back(*compressed.list);
  } else {
    how.window = window;
  }
  return project_groups(layer, rotate_ends(layer, layer.add(std::move(how), inputs), width, angles.back));
}

}  // namespace khipu
