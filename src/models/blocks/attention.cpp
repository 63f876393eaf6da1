#include "models/blocks/attention.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "models/blocks/decoder.h"

namespace khipu {
namespace {

int window_size(const Scope& layer, const WindowRule& rule) {
  constexpr std::string_view kSize = "attention.sliding_window";
  return layer.has(kSize) ? layer.count_or_zero(kSize, kMaxContext) : rule.size;
}

}  // namespace

int head_width(const Scope& layer, std::string_view key) {
  if (!layer.has(key)) {
    const int share = layer.count("embedding_length") / layer.count("attention.head_count", kMaxHeads);
    if (share >= 1 && share <= kMaxHeadWidth) return share;
  }
  return layer.count(key, kMaxHeadWidth);
}

HeadSizes head_sizes(const Scope& layer) {
  HeadSizes sizes;
  sizes.query_heads = layer.count("attention.head_count", kMaxHeads);
  sizes.key_heads = layer.count_or("attention.head_count_kv", sizes.query_heads, kMaxHeads);
  if (sizes.query_heads % sizes.key_heads != 0) {
    layer.fail_damaged("attention.head_count_kv", fmt::format("a divisor of the {} query heads", sizes.query_heads));
  }
  sizes.key_width = head_width(layer);
  sizes.value_width = head_width(layer, "attention.value_length");
  return sizes;
}

Heads project_heads(const Scope& layer, Value input, const HeadSizes& sizes) {
  const int queries = sizes.query_heads * sizes.key_width;
  const int keys = sizes.key_heads * sizes.key_width;
  const int values = sizes.key_heads * sizes.value_width;
  const bool is_fused = layer.has_module("attn_qkv");
  const Linear fused = is_fused ? layer.linear("attn_qkv", input.width, queries + keys + values) : Linear();
  const auto project = [&](std::string_view name, int first, int outputs) {
    return layer.add(is_fused ? slice_outputs(fused, first, outputs) : layer.linear(name, input.width, outputs),
                     {input});
  };
  return {sizes, project("attn_q", 0, queries), project("attn_k", queries, keys),
          project("attn_v", queries + keys, values)};
}

Heads normalise_heads(const Scope& layer, Heads heads) {
  heads.queries = layer.add(norm(layer, Norm::Kind::kRms, "attn_q_norm", heads.sizes.key_width), {heads.queries});
  heads.keys = layer.add(norm(layer, Norm::Kind::kRms, "attn_k_norm", heads.sizes.key_width), {heads.keys});
  return heads;
}

Heads rotate_heads(const Scope& layer, Heads heads, const Rotary& rotary) {
  heads.queries = rotate(layer, heads.queries, heads.sizes.key_width, rotary);
  heads.keys = rotate(layer, heads.keys, heads.sizes.key_width, rotary);
  return heads;
}

bool is_window_layer(const Scope& layer, const WindowRule& rule) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  if (layer.is_array(kPattern)) return layer.layer_flag(kPattern);
  const int period = layer.has(kPattern) ? layer.count_or_zero(kPattern) : rule.period;
  return period == 0 || layer.index() % period != (rule.full_first ? 0 : period - 1);
}

Window layer_window(const Scope& layer, const WindowRule& rule) {
  const int size = window_size(layer, rule);
  return size > 0 && is_window_layer(layer, rule) ? Window{rule.kind, size} : Window{};
}

bool is_rotary_layer(const Scope& layer, const WindowRule& rule) {
  if (layer.has("attention.rope_pattern")) return layer.layer_flag("attention.rope_pattern");
  return window_size(layer, rule) == 0 || is_window_layer(layer, rule);
}

float score_scale(const Scope& layer, int key_width) {
  const double stated = layer.number_or("attention.scale", 0);
  return static_cast<float>(stated > 0 ? stated : 1 / std::sqrt(key_width));
}

Attend usual_attend(const Scope& layer, const HeadSizes& sizes, const WindowRule& rule) {
  if (!layer.flag_or("attention.causal", true)) layer.fail_unsupported("attention.causal");
  return {.scale = score_scale(layer, sizes.key_width), .window = layer_window(layer, rule)};
}

int store_heads(const Scope& layer, const Heads& heads, Window retention, Track::Life life) {
  const int track = layer.add_track({.heads = heads.sizes.key_heads,
                                     .key_width = heads.sizes.key_width,
                                     .value_width = heads.sizes.value_width,
                                     .retention = retention,
                                     .life = life});
  layer.add(Store{track}, {heads.keys, heads.values});
  return track;
}

Value mix_heads(const Scope& layer, const Heads& heads, Attend how, Track::Life life) {
  // Only a sequence's rows outlive the step, so only they can be dropped behind a window.
  how.track = store_heads(layer, heads, life == Track::Life::kSequence ? how.window : Window{}, life);
  return layer.add(std::move(how), {heads.queries});
}

Value attend_to(const Scope& layer, Value queries, Attend how, const std::optional<Selection>& selection) {
  if (!selection) return layer.add(std::move(how), {queries});
  how.gathering = selection->gathering;
  return layer.add(std::move(how), {queries, selection->lists});
}

Value mix_selected_heads(const Scope& layer, const Heads& heads, const std::optional<Selection>& selection) {
  const HeadSizes& sizes = heads.sizes;
  Attend how = usual_attend(layer, sizes);
  how.track = layer.add_track({.heads = sizes.key_heads,
                               .key_width = sizes.key_width,
                               .value_width = sizes.value_width,
                               .retention = how.window,
                               .gathered = selection.has_value()});
  layer.add(Store{how.track}, {heads.keys, heads.values});
  return attend_to(layer, heads.queries, std::move(how), selection);
}

Value project_output(const Scope& layer, Value mixed, std::string_view name) {
  return layer.add(layer.linear(name, mixed.width, layer.count("embedding_length")), {mixed});
}

Value attend(const Scope& layer, const Heads& heads, Attend how, Track::Life life) {
  return project_output(layer, mix_heads(layer, heads, std::move(how), life));
}

std::vector<float> alibi_slopes(int heads, double max_bias) {
  // Heads beyond a power of two take the steps that lie between the others' slopes.
  const auto whole = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  std::vector<float> slopes(heads);
  for (int head = 0; head < heads; ++head) {
    const double step = head < whole ? head + 1 : head - whole + 0.5;
    slopes[head] = static_cast<float>(std::exp2(-max_bias * step / whole));
  }
  return slopes;
}

}  // namespace khipu
