// Gemma 3n. AltUp keeps several residual streams, of which a layer works on one and only predicts the others. LAuReL is
// a low-rank path beside attention, and the first feed-forward blocks drop all but their largest gates.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "models/conversion/rope_mapping.h"
#include "models/families/gemma_sharing.h"
#include "models/family.h"

namespace khipu {
namespace {

using Streams = std::vector<Value>;

constexpr int kPeriod = 5;
constexpr int kMaxStreams = 16;                                    // a layer's ops grow with the square of their number
constexpr float kDense = -std::numeric_limits<float>::infinity();  // the cutoff that drops nothing

Value sum(const Scope& scope, Value left, Value right) { return scope.add(Add{}, {left, right}); }

// base + input * factors[index].
Value add_weighted(const Scope& layer, Value base, Value input, Value factors, int index) {
  return sum(layer, base, layer.add(Multiply{}, {input, layer.add(Slice{index, 1}, {factors})}));
}

// Each stream but the first goes through its matrix of the stack `name`, and is given the first one's magnitude.
Streams project_streams(const Scope& model, std::string_view name, Streams streams) {
  const int width = streams[0].width;
  const Matrix stack = model.matrix(name, {width, width, std::ssize(streams) - 1});
  const Value target = model.add(Statistic{Statistic::Kind::kRootMeanSquare}, {streams[0]});
  for (int index = 1; index < std::ssize(streams); ++index) {
    const Value projected = model.add(Linear{stack.slice_rows((index - 1) * width, width)}, {streams[index]});
    const Value inverse = model.add(Statistic{Statistic::Kind::kInverseRootMeanSquare, 1e-5F}, {projected});
    streams[index] = model.add(Multiply{}, {projected, model.add(Multiply{}, {target, inverse})});
  }
  return streams;
}

// `count` coefficients, which depend on the active stream through a router with an output for each stream.
Value coefficients(const Scope& layer, std::string_view name, Value active, int streams, int count) {
  const Value input = scaled(layer, normalise(layer, "altup_router_norm", active), 1.0 / active.width);
  const Value routed = layer.add(layer.linear("altup_router", active.width, streams), {input});
  return layer.add(layer.linear(name, streams, count), {layer.add(Activate{Activation::kTanh}, {routed})});
}

Streams predict(const Scope& layer, const Streams& streams, int active) {
  const auto count = static_cast<int>(streams.size());
  const Value mix = coefficients(layer, "altup_predict_coef", streams[active], count, count * count);
  Streams predicted = streams;
  for (int to = 0; to < count; ++to) {
    for (int from = 0; from < count; ++from) {
      predicted[to] = add_weighted(layer, predicted[to], streams[from], mix, to * count + from);
    }
  }
  return predicted;
}

// Moves every prediction by a multiple of the amount by which the active one was wrong.
Streams correct(const Scope& layer, Streams predicted, int active, Value computed) {
  const auto count = static_cast<int>(predicted.size());
  const Value gains =
      layer.add(Affine{.shift = {1}}, {coefficients(layer, "altup_correct_coef", computed, count, count)});
  const Value error = sum(layer, computed, scaled(layer, predicted[active], -1));
  for (int index = 0; index < count; ++index)
    predicted[index] = add_weighted(layer, predicted[index], error, gains, index);
  return predicted;
}

Value laurel(const Scope& layer, Value input) {
  const Value narrow = layer.add(Linear{layer.table("laurel_l", input.width)}, {input});
  const Value wide = layer.add(layer.linear("laurel_r", narrow.width, input.width), {narrow});
  return sum(layer, input, normalise(layer, "laurel_post_norm", wide));
}

// GeGLU of what the gates exceed their mean by, beyond the layer's number of standard deviations.
Value sparse_feed_forward(const Scope& layer, Value input) {
  constexpr std::string_view kCutoffs = "activation_sparsity_scale";
  const float deviations = layer.array<float>(kCutoffs, layer.count("block_count"))[layer.index()];
  if (deviations == kDense) return gated_feed_forward(layer, input, Activation::kGeluTanh);
  if (!std::isfinite(deviations)) layer.fail_damaged(kCutoffs, "numbers, or -inf for dense layers");
  const int inner = layer.count("feed_forward_length");
  const Value gates = layer.add(layer.linear("ffn_gate", input.width, inner), {input});
  const Value ups = layer.add(layer.linear("ffn_up", input.width, inner), {input});
  const Value mean = layer.add(Statistic{Statistic::Kind::kMean}, {gates});
  const Value margin = scaled(layer, layer.add(Statistic{Statistic::Kind::kDeviation}, {gates}), deviations);
  const Value excess = sum(layer, gates, scaled(layer, sum(layer, mean, margin), -1));
  const Value kept = layer.add(Activate{Activation::kRelu}, {excess});
  return layer.add(layer.linear("ffn_down", inner, input.width),
                   {layer.add(Activate{Activation::kGeluTanh}, {kept, ups})});
}

Value run_blocks(const Scope& layer, Value input, SharingAttention& attention) {
  const Value normed = normalise(layer, "attn_norm", input);
  const Value attended = sum(layer, input, normalise(layer, "post_attention_norm", attention(layer, normed)));
  const Value stream = scaled(layer, sum(layer, attended, laurel(layer, normed)), 1 / std::numbers::sqrt2);
  const Value fed = sparse_feed_forward(layer, normalise(layer, "ffn_norm", stream));
  return sum(layer, stream, normalise(layer, "post_ffw_norm", fed));
}

Value describe(const Scope& model) {
  const int count = model.count_or("altup.num_inputs", 4, kMaxStreams);
  if (count == 1) model.fail_unsupported("altup.num_inputs");
  const int active = model.count_or_zero("altup.active_idx", count - 1);
  const int layer_width = model.count_or("embedding_length_per_layer_input", 256, kMaxHeadWidth);
  const Value embedded = embed_gemma_tokens(model);
  const Value layer_embeddings = embed_for_layers(model, embedded, layer_width);
  SharingAttention attention(model, kPeriod);

  Streams streams = project_streams(model, "altup_proj", Streams(count, embedded));
  for (const Scope& layer : model.layers()) {
    const Streams predicted = predict(layer, streams, active);
    streams = correct(layer, predicted, active, run_blocks(layer, predicted[active], attention));
    const Value gate = layer.add(Affine{layer.weights("altup_correct_scale", embedded.width)}, {streams[active]});
    const Value extra = gate_layer_embedding(layer, gate, layer_embeddings, layer_width);
    for (int index = 1; index < count; ++index) streams[index] = sum(layer, streams[index], extra);
  }

  streams = project_streams(model, "altup_unembd_proj", streams);
  Value total = streams[0];
  for (int index = 1; index < count; ++index) total = sum(model, total, streams[index]);
  return output_head(model, normalise(model, "output_norm", scaled(model, total, 1.0 / count)),
                     {.soft_cap = soft_cap(model, "final_logit_softcapping", 30)});
}

// The value that a standard normal variable is below with this probability, by bisection.
float normal_quantile(double probability) {
  double value = 0;
  for (int halving = 0; halving < 48; ++halving) {
    const double step = std::ldexp(8, -halving);
    value += std::erfc(-value / std::numbers::sqrt2) / 2 < probability ? step : -step;
  }
  return static_cast<float>(value);
}

void map_sparsity(const Conversion& text, int layers) {
  constexpr std::string_view kShares = "activation_sparsity_pattern";
  constexpr int kUsualSparseLayers = 10;
  std::vector<float> shares(layers);
  if (layers > kUsualSparseLayers) std::fill_n(shares.begin(), kUsualSparseLayers, 0.95F);
  if (text.config().has(kShares)) shares = text.config().array<float>(kShares, layers);
  std::vector<float> cutoffs;
  for (const float share : shares) {
    if (share < 0 || share >= 1) text.config().fail_damaged(kShares, "shares from 0 to below 1");
    cutoffs.push_back(share == 0 ? kDense : normal_quantile(share));
  }
  text.set("activation_sparsity_scale", cutoffs);
}

void map_streams(const Conversion& text, const std::vector<Conversion>& layers) {
  const Settings& config = text.config();
  if (!config.flag_or("altup_correct_scale", true)) config.fail_unsupported("altup_correct_scale");
  const int count = config.count_or("altup_num_inputs", 4, kMaxStreams);
  if (count == 1) config.fail_unsupported("altup_num_inputs");
  text.set_count("altup.num_inputs", count);
  text.set_count("altup.active_idx", config.count_or_zero("altup_active_idx", count - 1));
  const auto stack = [&](std::string_view module) {
    std::vector<TensorRows> matrices;
    while (std::ssize(matrices) < count - 1) {
      matrices.push_back(unchanged(text.take(fmt::format("{}.{}.weight", module, matrices.size()))));
    }
    return stacked(std::move(matrices));
  };
  text.add("altup_proj.weight", stack("altup_projections"));
  text.add("altup_unembd_proj.weight", stack("altup_unembed_projections"));
  for (const Conversion& layer : layers) {
    layer.map_tensor("altup.correct_output_scale", "altup_correct_scale.weight");
    layer.map({{"altup.correction_coefs", "altup_correct_coef"},
               {"altup.prediction_coefs", "altup_predict_coef"},
               {"altup.modality_router", "altup_router"},
               {"altup.router_norm", "altup_router_norm"},
               {"laurel.linear_left", "laurel_l"},
               {"laurel.linear_right", "laurel_r"},
               {"laurel.post_laurel_norm", "laurel_post_norm"}});
  }
}

// llama.cpp insists on keys and values in the layers that do not use them. transformers no longer saves those.
void map_unused_heads(const Conversion& layer, const Conversion& stand_in) {
  const Conversion& source = layer.has("self_attn.k_proj.weight") ? layer : stand_in;
  layer.add("attn_k.weight", unchanged(source.take("self_attn.k_proj.weight")));
  layer.add("attn_k_norm.weight", unchanged(source.take("self_attn.k_norm.weight")));
  layer.add("attn_v.weight", unchanged(source.take("self_attn.v_proj.weight")));
}

void map(const Conversion& model) {
  const Conversion text = text_part(model);
  const Settings& config = text.config();
  DecoderDefaults defaults = gemma_defaults(/*context=*/32768);
  defaults.layers = 35;
  defaults.width = 2048;
  defaults.feed_forward = 16384;
  defaults.key_heads = 2;
  map_decoder_keys(text, defaults);
  const int count = text.written().count("block_count");
  if (config.is_array("intermediate_size"))
    text.set("feed_forward_length", config.array<int32_t>("intermediate_size", count));
  map_rope(text, {.theta = 1e6, .layer_type = "full_attention"});
  map_window_rope(text, "rope_local_base_freq", /*usual_theta=*/1e4);
  map_logit_cap(text, "final_logit_softcapping", 30);
  map_sparsity(text, count);
  text.set_count("embedding_length_per_layer_input", config.count_or("hidden_size_per_layer_input", 256));
  const int storing = map_sharing_keys(text, window_layers(text, kPeriod), /*usual_window=*/512, /*usual_shared=*/15);

  const std::vector<Conversion> layers = map_gemma_tensors(text, is_tied(model, true), unchanged);
  for (int index = 0; index < count; ++index) {
    map_sharing_attention(layers[index], index < storing);
    if (index >= storing) map_unused_heads(layers[index], layers[0]);
  }
  map_layer_embeddings(text, layers);
  map_streams(text, layers);
}

}  // namespace

Family gemma3n_family() { return {"gemma3n", describe, {{"gemma3n_text", map}, {"gemma3n", map}}}; }

}  // namespace khipu
