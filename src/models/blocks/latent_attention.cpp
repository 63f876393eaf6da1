#include "models/blocks/latent_attention.h"

#include "formats/blocks.h"
#include "models/blocks/decoder.h"

namespace khipu {
namespace {

struct LatentSizes {
  int heads = 0;
  int rank = 0;       // of the latent vector
  int key_width = 0;  // of a head's own key, whose last `rotary_width` channels all heads share
  int rotary_width = 0;
  int value_width = 0;

  int plain_width() const { return key_width - rotary_width; }
};

// Where a file has the keys that end in _mla, those without describe the stored row. Layers with a window may have
// keys of their own, which end in _swa.
LatentSizes latent_sizes(const Scope& layer, Window window) {
  const auto size = [&](const std::string& key) {
    return layer.count(window != Window{} && layer.has(key + "_swa") ? key + "_swa" : key, kMaxHeadWidth);
  };
  const auto head_width = [&](const std::string& key) { return size(layer.has(key + "_mla") ? key + "_mla" : key); };
  const int key_width = head_width("attention.key_length");
  if (!layer.has("rope.dimension_count")) layer.fail_damaged("rope.dimension_count", "a count");
  return {.heads = layer.count("attention.head_count", kMaxHeads),
          .rank = size("attention.kv_lora_rank"),
          .key_width = key_width,
          .rotary_width = layer.count_or_zero("rope.dimension_count", key_width - 1),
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

class LatentLayer {
 public:
  LatentLayer(const Scope& layer, const LatentAttention& how)
      : layer_(layer), how_(how), sizes_(latent_sizes(layer, layer_window(layer))) {}

  Value attend(Value input) const {
    const bool has_low_rank_queries = !layer_.has_module("attn_q") && layer_.count_or_zero("attention.q_lora_rank") > 0;
    const int query_width = sizes_.heads * sizes_.key_width;
    // The products of the input come first, so that they run as one job.
    const Value compressed = project(layer_, "attn_kv_a_mqa", input, sizes_.rank + sizes_.rotary_width);
    Value queries = has_low_rank_queries ? project(layer_, "attn_q_a", input, layer_.count("attention.q_lora_rank"))
                                         : project(layer_, "attn_q", input, query_width);
    const Value gates = how_.gated ? project(layer_, "attn_gate", input, sizes_.heads) : Value();
    const Value row = stored_row(compressed);
    if (has_low_rank_queries) queries = normed("attn_q_a_norm", queries);
    const std::optional<Selection> selection = how_.select ? how_.select(layer_, input, queries) : std::nullopt;

    Attend attend = usual_attend(layer_, {.key_width = sizes_.key_width});
    attend.scale *= static_cast<float>(how_.scale_factor);
    attend.track = layer_.add_track({.heads = 1,
                                     .key_width = row.width,
                                     .value_width = sizes_.rank,
                                     .retention = attend.window,
                                     .values_in_keys = true,
                                     .gathered = selection.has_value()});
    layer_.add(Store{attend.track}, {row});

    if (has_low_rank_queries) queries = project(layer_, "attn_q_b", queries, query_width);
    if (how_.temperature) queries = layer_.add(*how_.temperature, {queries});
    Absorbed matrices = absorbed_matrices(layer_, sizes_);
    Value mixed = attend_to(layer_, absorb(queries, std::move(matrices.into_latent)), std::move(attend), selection);
    mixed = layer_.add(std::move(matrices.out_of_latent), {mixed});
    if (how_.gated) mixed = layer_.add(Multiply{}, {mixed, layer_.add(Activate{Activation::kSigmoid}, {gates})});
    return project(layer_, "attn_output", mixed, input.width);
  }

 private:
  Value normed(std::string_view name, Value input) const {
    if (how_.own_epsilon) return normalise(layer_, name, input);
    return layer_.add(Norm{Norm::Kind::kRms, 1e-6F, layer_.weights(name, input.width)}, {input});
  }

  Value rotate_ends(Value heads, int width) const {
    if (!how_.rotary) return heads;
    return layer_.add(Rope{width, how_.rotary->pairing, width - sizes_.rotary_width}, {heads, how_.rotary->angles});
  }

  Value stored_row(Value compressed) const {
    const Value latent = normed("attn_kv_a_norm", layer_.add(Slice{0, sizes_.rank}, {compressed}));
    if (sizes_.rotary_width == 0) return latent;
    Value turning = layer_.add(Slice{sizes_.rank, sizes_.rotary_width}, {compressed});
    if (how_.gated) turning = normed("attn_k_norm", turning);
    return rotate_ends(layer_.add(Concat{}, {latent, turning}), compressed.width);
  }

  Value absorb(Value queries, HeadLinear into_latent) const {
    if (sizes_.rotary_width == 0) return layer_.add(std::move(into_latent), {queries});
    const Value plain = layer_.add(Slice{0, sizes_.plain_width(), sizes_.heads}, {queries});
    const Value turning = layer_.add(Slice{sizes_.plain_width(), sizes_.rotary_width, sizes_.heads}, {queries});
    const Value turned = rotate_ends(turning, sizes_.rotary_width);
    return layer_.add(Concat{sizes_.heads}, {layer_.add(std::move(into_latent), {plain}), turned});
  }

  const Scope& layer_;
  const LatentAttention& how_;
  LatentSizes sizes_;
};

}  // namespace

Value latent_attention(const Scope& layer, Value input, const LatentAttention& how) {
  return LatentLayer(layer, how).attend(input);
}

}  // namespace khipu
