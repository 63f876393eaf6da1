#include "models/blocks/attention.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "models/blocks/decoder.h"

namespace khipu {
namespace {

// The pattern is a flag for each layer, or a period whose last layer sees everything. Without one, all layers slide.
int sliding_window(const Scope& layer) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const int window = layer.count_or_zero("attention.sliding_window", kMaxContext);
  if (layer.is_array(kPattern)) return layer.layer_flag(kPattern) ? window : 0;
  const int period = layer.count_or_zero(kPattern);
  return period == 0 || layer.index() % period < period - 1 ? window : 0;
}

}  // namespace

HeadSizes head_sizes(const Scope& layer) {
  HeadSizes sizes;
  sizes.query_heads = layer.count("attention.head_count", kMaxHeads);
  sizes.key_heads = layer.count_or("attention.head_count_kv", sizes.query_heads, kMaxHeads);
  if (sizes.query_heads % sizes.key_heads != 0) {
    layer.fail_damaged("attention.head_count_kv", fmt::format("a divisor of the {} query heads", sizes.query_heads));
  }
  const auto width = [&](std::string_view key) {
    const int share = layer.count("embedding_length") / sizes.query_heads;
    if (!layer.has(key) && share >= 1 && share <= kMaxHeadWidth) return share;
    return layer.count(key, kMaxHeadWidth);
  };
  sizes.key_width = width("attention.key_length");
  sizes.value_width = width("attention.value_length");
  return sizes;
}

Heads project_heads(const Scope& layer, Value input) {
  const HeadSizes sizes = head_sizes(layer);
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
  const Rope rope{heads.sizes.key_width, rotary.pairing};
  heads.queries = layer.add(rope, {heads.queries, rotary.angles});
  heads.keys = layer.add(rope, {heads.keys, rotary.angles});
  return heads;
}

Attend usual_attend(const Scope& layer, const HeadSizes& sizes) {
  if (!layer.flag_or("attention.causal", true)) layer.fail_unsupported("attention.causal");
  return {.scale = static_cast<float>(1 / std::sqrt(sizes.key_width)),
          .window = Window::sliding(sliding_window(layer))};
}

Value attend(const Scope& layer, const Heads& heads, Attend how) {
  how.track = layer.add_track({.heads = heads.sizes.key_heads,
                               .key_width = heads.sizes.key_width,
                               .value_width = heads.sizes.value_width,
                               .retention = how.window});
  layer.add(Store{how.track}, {heads.keys, heads.values});
  const Value mixed = layer.add(std::move(how), {heads.queries});
  return layer.add(layer.linear("attn_output", mixed.width, layer.count("embedding_length")), {mixed});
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
