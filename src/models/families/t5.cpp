// T5: an encoder, and a decoder that also attends to the encoder's result. Scores are not scaled, and positions enter
// only as a learned bias for each bucket of distances.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/blocks/activations.h"
#include "models/blocks/decoder.h"
#include "models/conversion/encoder_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr int kUsualReach = 128;
constexpr int kMaxReach = 4096;

// Half of the buckets hold one distance each, and the others widen geometrically up to `reach`. Some edges fall on
// whole distances, so this rounds to float where transformers does.
int bucket_of(int distance, int buckets, int reach) {
  const int exact = buckets / 2;
  if (distance < exact) return distance;
  const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                      static_cast<float>(std::log(static_cast<double>(reach) / exact));
  return std::min(buckets - 1, exact + static_cast<int>(share * static_cast<float>(buckets - exact)));
}

// An encoder gives the upper half of its buckets to the rows after the query.
std::vector<float> distance_biases(const Scope& layer, int heads, bool both_ways) {
  constexpr std::string_view kBuckets = "attention.relative_buckets_count";
  const int buckets = layer.count(kBuckets);
  const int reach = layer.count_or("attention.relative_max_distance", kUsualReach, kMaxReach);
  if (buckets < 4 || buckets / 2 >= reach) layer.fail_damaged(kBuckets, fmt::format("from 4 to {}", 2 * reach - 1));
  const std::vector<float> table = layer.values("attn_rel_b.weight", {heads, buckets});
  const int each_way = both_ways ? buckets / 2 : buckets;
  std::vector<float> biases;
  for (int head = 0; head < heads; ++head) {
    for (int distance = -reach; distance <= reach; ++distance) {
      const int bucket = bucket_of(std::abs(distance), each_way, reach) + (both_ways && distance > 0 ? each_way : 0);
      biases.push_back(table[bucket * heads + head]);
    }
  }
  return biases;
}

// The first layer's biases serve every layer that has none.
Block self_attention(Track::Life life) {
  return [life, biases = std::vector<float>()](const Scope& layer, Value input) mutable {
    const Heads heads = project_heads(layer, input);
    if (layer.index() == 0 || layer.has_module("attn_rel_b")) {
      biases = distance_biases(layer, heads.sizes.query_heads, life == Track::Life::kStep);
    }
    return project_output(layer, mix_heads(layer, heads, {.distance_biases = biases}, life), "attn_o");
  };
}

// ReLU in the first models, and GeGLU since version 1.1.
Value dense_block(const Scope& layer, Value input) {
  const bool gated = layer.has_module("ffn_gate");
  const Activation activation =
      named_activation(layer, "hidden_activation", gated ? Activation::kGeluTanh : Activation::kRelu);
  return gated ? gated_feed_forward(layer, input, activation) : feed_forward(layer, input, activation);
}

Value encode(const Scope& model) {
  const Block attention = self_attention(Track::Life::kStep);
  return run_layers(model.under("enc."), embed_tokens(model), {.mixer = attention, .feed_forward = dense_block});
}

Value describe_encoder(const Scope& model) {
  model.ignore("output.");
  return encode(model);
}

int store_source(const Scope& layer, Value encoded) {
  layer.ignore("cross_attn_rel_b.");  // in the first checkpoints, and never read
  const HeadSizes sizes = head_sizes(layer);
  const auto project = [&](std::string_view name, int width) {
    return layer.add(layer.linear(name, encoded.width, sizes.key_heads * width), {encoded});
  };
  const Heads heads{.sizes = sizes,
                    .keys = project("cross_attn_k", sizes.key_width),
                    .values = project("cross_attn_v", sizes.value_width)};
  return store_heads(layer, heads, {}, Track::Life::kSource);
}

Value cross_attention(const Scope& layer, Value input, int source) {
  const HeadSizes sizes = head_sizes(layer);
  const Value queries =
      layer.add(layer.linear("cross_attn_q", input.width, sizes.query_heads * sizes.key_width), {input});
  return project_output(layer, layer.add(Attend{.track = source}, {queries}), "cross_attn_o");
}

Value describe(const Scope& model) {
  const Scope decoder = model.under("dec.");
  const std::vector<Scope> layers =
      decoder.layers(model.has("decoder_block_count") ? "decoder_block_count" : "block_count");
  const Value encoded = encode(model);
  std::vector<int> sources;
  sources.reserve(layers.size());
  for (const Scope& layer : layers) sources.push_back(store_source(layer, encoded));
  model.finish_encoder(encoded);

  const Block attention = self_attention(Track::Life::kSequence);
  Value stream = embed_tokens(model);
  for (const Scope& layer : layers) {
    const auto add = [&](Value change) { stream = layer.add(Add{}, {stream, change}); };
    add(attention(layer, normalise(layer, "attn_norm", stream)));
    add(cross_attention(layer, normalise(layer, "cross_attn_norm", stream), sources[layer.index()]));
    add(dense_block(layer, normalise(layer, "ffn_norm", stream)));
  }
  const double usual_scale = model.has_module("output") ? 1 : 1 / std::sqrt(stream.width);
  return output_head(model, normalise(decoder, "output_norm", stream), {model.positive_or("logit_scale", usual_scale)});
}

bool map_keys(const Conversion& model) {
  const Settings& config = model.config();
  const int head_width = config.count_or("d_kv", 64, kMaxHeadWidth);
  model.set_count("block_count", config.count_or("num_layers", 6, kMaxLayers));
  model.set_count("context_length", config.count_or("n_positions", 512, kMaxContext));
  model.set_count("embedding_length", config.count_or("d_model", 512));
  model.set_count("feed_forward_length", config.count_or("d_ff", 2048));
  model.set_count("attention.head_count", config.count_or("num_heads", 8, kMaxHeads));
  model.set_count("attention.key_length", head_width);
  model.set_count("attention.value_length", head_width);
  model.set_number("attention.layer_norm_rms_epsilon", config.positive_or("layer_norm_epsilon", 1e-6));
  model.set_count("attention.relative_buckets_count", config.count_or("relative_attention_num_buckets", 32));
  model.set_count("attention.relative_max_distance",
                  config.count_or("relative_attention_max_distance", kUsualReach, kMaxReach));

  const std::string kind = config.text_or("feed_forward_proj", "relu");
  const bool gated = kind.starts_with("gated-");
  model.set("hidden_activation", kind == "gated-gelu" ? "gelu_new" : kind.substr(gated ? kind.find('-') + 1 : 0));
  map_activation(model, "dense_act_fn");
  return gated;
}

void map_attention(const Conversion& layer, std::string_view sublayer, std::string_view module, std::string_view to) {
  layer.map({{fmt::format("{}.layer_norm", sublayer), fmt::format("{}_norm", to)}});
  for (const char* part : {"q", "k", "v", "o"}) {
    layer.map({{fmt::format("{}.{}.{}", sublayer, module, part), fmt::format("{}_{}", to, part)}});
  }
}

void map_stack(const Conversion& model, bool is_decoder, bool gated) {
  const Conversion stack = is_decoder ? model.under("decoder.", "dec.") : model.under("encoder.", "enc.");
  stack.ignore("embed_tokens.");  // the shared table again
  stack.map({{"final_layer_norm", "output_norm"}});
  const int count = model.written().count(is_decoder ? "decoder_block_count" : "block_count");
  for (int index = 0; index < count; ++index) {
    const Conversion layer = stack.under(fmt::format("block.{}.layer.", index), fmt::format("blk.{}.", index));
    map_attention(layer, "0", "SelfAttention", "attn");
    if (index == 0) layer.map({{"0.SelfAttention.relative_attention_bias", "attn_rel_b"}});
    if (is_decoder) map_attention(layer, "1", "EncDecAttention", "cross_attn");
    layer.ignore("1.EncDecAttention.relative_attention_bias.");

    const Conversion dense = layer.under(is_decoder ? "2." : "1.", "ffn_");
    dense.map({{"layer_norm", "norm"},
               {gated ? "DenseReluDense.wi_1" : "DenseReluDense.wi", "up"},
               {"DenseReluDense.wo", "down"}});
    if (gated) dense.map({{"DenseReluDense.wi_0", "gate"}});
  }
}

void map_table(const Conversion& model, bool tied) {
  model.map_embeddings(
      model.has("encoder.embed_tokens.weight") && !model.has("shared.weight") ? "encoder.embed_tokens" : "shared",
      tied);
}

bool lacks_decoder(const Conversion& model) { return is_saved_as(model, "EncoderModel"); }

void map_encoder(const Conversion& model) {
  map_stack(model, /*is_decoder=*/false, map_keys(model));
  map_table(model, /*tied=*/true);
  model.ignore("decoder.");
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  const bool gated = map_keys(model);
  model.set_count("decoder_block_count",
                  config.count_or("num_decoder_layers", model.written().count("block_count"), kMaxLayers));
  const char* start = config.has("decoder_start_token_id") ? "decoder_start_token_id" : "pad_token_id";
  model.set_count("decoder_start_token_id", config.count_or_zero(start));
  const bool tied = config.flag_or("tie_word_embeddings", true);
  const bool is_scaled = config.flag_or("scale_decoder_outputs", tied);
  model.set_number("logit_scale", is_scaled ? 1 / std::sqrt(model.written().count("embedding_length")) : 1);
  map_table(model, tied);
  for (const bool is_decoder : {false, true}) map_stack(model, is_decoder, gated);
}

}  // namespace

Family t5_family() { return {"t5", describe, {{"t5", map}}}; }

Family t5encoder_family() {
  return {"t5encoder",
          describe_encoder,
          {{"t5", map_encoder, lacks_decoder}},
          Family::Output::kHiddenStates,
          {Pooling::kFirst}};
}

}  // namespace khipu
