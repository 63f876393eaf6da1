#include "models/blocks/latent_attention.h"

#include "formats/blocks.h"
#include "models/blocks/attention.h"

namespace khipu {
namespace {

// The reference code does not pass the model's epsilon to these norms.
constexpr float kLatentEpsilon = 1e-6F;

struct LatentSizes {
  int heads = 0;
  int rank = 0;       // of the latent vector
  int key_width = 0;  // of a head's own key, whose last `rotary_width` channels all heads share
  int rotary_width = 0;
  int value_width = 0;

  int plain_width() const { return key_width - rotary_width; }
};

// Where a file has the keys that end in _mla, those without describe the stored row.
LatentSizes latent_sizes(const Scope& layer) {
  const auto head_width = [&](const std::string& key) {
    return layer.count(layer.has(key + "_mla") ? key + "_mla" : key, kMaxHeadWidth);
  };
  const int key_width = head_width("attention.key_length");
  return {.heads = layer.count("attention.head_count", kMaxHeads),
          .rank = layer.count("attention.kv_lora_rank", kMaxHeadWidth),
          .key_width = key_width,
          .rotary_width = layer.count("rope.dimension_count", key_width - 1),
          .value_width = head_width("attention.value_length")};
}

// `rows` rows of each head's part of `all`, after the first `skipped`.
HeadLinear split_heads(const Matrix& all, int heads, int skipped, int rows) {
  HeadLinear op;
  for (int head = 0; head < heads; ++head) op.heads.push_back(all.slice_rows(all.rows / heads * head + skipped, rows));
  return op;
}

// Blocks run along rows, so quantised weights come out as F16.
HeadLinear transposed(const HeadLinear& source) {
  const Matrix& shape = source.heads.front();
  const TensorType type = traits(shape.type).quantised() ? TensorType::kF16 : shape.type;
  const size_t head_bytes = row_bytes(type, shape.rows) * shape.columns;
  const auto storage = std::make_shared<std::vector<std::byte>>(head_bytes * source.heads.size());
  HeadLinear result{.storage = storage};
  std::vector<float> row(shape.columns);
  std::vector<float> turned(row.size() * shape.rows);
  for (const Matrix& head : source.heads) {
    for (int index = 0; index < head.rows; ++index) {
      dequantize(head.type, head.row(index), row);
      for (size_t column = 0; column < row.size(); ++column) turned[column * head.rows + index] = row[column];
    }
    std::byte* bytes = storage->data() + head_bytes * result.heads.size();
    quantize(type, turned, bytes);
    result.heads.push_back({type, bytes, head.columns, head.rows});
  }
  return result;
}

struct Absorbed {
  HeadLinear into_latent;    // for a query
  HeadLinear out_of_latent;  // to a value
};

// Files from before April 2025 have only attn_kv_b, which makes each head's key and then its value from the latent.
Absorbed absorbed_matrices(const Scope& layer, const LatentSizes& sizes) {
  const int plain = sizes.plain_width();
  if (layer.has_module("attn_kv_b")) {
    const Matrix both = layer.matrix("attn_kv_b", {sizes.rank, sizes.heads * (plain + sizes.value_width)});
    // Some converters write both forms, and differ in how they shape the second.
    layer.ignore("attn_k_b.");
    layer.ignore("attn_v_b.");
    return {transposed(split_heads(both, sizes.heads, 0, plain)),
            split_heads(both, sizes.heads, plain, sizes.value_width)};
  }
  const Matrix keys = layer.matrix("attn_k_b", {plain, sizes.rank, sizes.heads});
  const Matrix values = layer.matrix("attn_v_b", {sizes.rank, sizes.value_width, sizes.heads});
  return {split_heads(keys, sizes.heads, 0, sizes.rank), split_heads(values, sizes.heads, 0, sizes.value_width)};
}

}  // namespace

Value latent_attention(const Scope& layer, Value input, const LatentAttention& how) {
  const LatentSizes sizes = latent_sizes(layer);
  const int row_width = sizes.rank + sizes.rotary_width;
  const auto project = [&](std::string_view name, Value from, int outputs) {
    return layer.add(layer.linear(name, from.width, outputs), {from});
  };
  const auto normed = [&](std::string_view name, Value from) {
    return layer.add(Norm{Norm::Kind::kRms, kLatentEpsilon, layer.weights(name, from.width)}, {from});
  };
  const auto rotate_ends = [&](Value heads, int width) {
    if (!how.rotary) return heads;
    return layer.add(Rope{width, how.rotary->pairing, width - sizes.rotary_width}, {heads, how.rotary->angles});
  };

  const bool has_low_rank_queries = !layer.has_module("attn_q") && layer.count_or_zero("attention.q_lora_rank") > 0;
  const Value compressed = project("attn_kv_a_mqa", input, row_width);
  Value queries = has_low_rank_queries ? project("attn_q_a", input, layer.count("attention.q_lora_rank"))
                                       : project("attn_q", input, sizes.heads * sizes.key_width);

  const Value latent = normed("attn_kv_a_norm", layer.add(Slice{0, sizes.rank}, {compressed}));
  const Value row = layer.add(Concat{}, {latent, layer.add(Slice{sizes.rank, sizes.rotary_width}, {compressed})});
  Attend attend = usual_attend(layer, {.key_width = sizes.key_width});
  attend.scale *= static_cast<float>(how.scale_factor);
  attend.track = layer.add_track({.heads = 1,
                                  .key_width = row_width,
                                  .value_width = sizes.rank,
                                  .retention = attend.window,
                                  .values_in_keys = true});
  layer.add(Store{attend.track}, {rotate_ends(row, row_width)});

  if (has_low_rank_queries) {
    queries = project("attn_q_b", normed("attn_q_a_norm", queries), sizes.heads * sizes.key_width);
  }
  if (how.temperature) queries = layer.add(*how.temperature, {queries});
  const Value plain = layer.add(Slice{0, sizes.plain_width(), sizes.heads}, {queries});
  const Value turning = layer.add(Slice{sizes.plain_width(), sizes.rotary_width, sizes.heads}, {queries});
  const Value turned = rotate_ends(turning, sizes.rotary_width);
  Absorbed matrices = absorbed_matrices(layer, sizes);
  queries = layer.add(Concat{sizes.heads}, {layer.add(std::move(matrices.into_latent), {plain}), turned});

  const Value mixed = layer.add(std::move(attend), {queries});
  return project("attn_output", layer.add(std::move(matrices.out_of_latent), {mixed}), input.width);
}

}  // namespace khipu
