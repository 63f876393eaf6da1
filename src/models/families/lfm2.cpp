// LFM2: in most layers, a short convolution between two gates stands where attention would.
#include <algorithm>

#include "compute/ops/scans.h"
#include "models/blocks/convolution.h"
#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/conversion/state_space_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

// The last norm, whatever its name says.
constexpr std::string_view kOutputNorm = "token_embd_norm";

// C * convolution(B * x), where in_proj gives B, C and x.
Value short_convolution(const Scope& layer, Value input) {
  const std::vector<Value> parts = project_parts(layer, "shortconv.in_proj", input, std::vector(3, input.width));
  const int taps = layer.count("shortconv.l_cache", Convolve::kMaxTaps);
  const Value mixed = causal_convolution(layer, "shortconv.conv", layer.add(Multiply{}, {parts[0], parts[2]}), taps);
  return project_output(layer, layer.add(Multiply{}, {parts[1], mixed}), "shortconv.out_proj");
}

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto mixer = [&](const Scope& layer, Value input) {
    if (layer.count_or_zero("attention.head_count_kv") == 0) return short_convolution(layer, input);
    return attend(layer, rotate_heads(layer, normalise_heads(layer, project_heads(layer, input)), rotary));
  };
  return decode(model, embedded,
                {.mixer = mixer,
                 .feed_forward = dense_or_experts({.scores = Routing::Scores::kSigmoid}),
                 .output_norm = kOutputNorm});
}

std::vector<bool> attention_layers(const Conversion& model) {
  const Settings& config = model.config();
  std::vector<bool> attends(model.written().count("block_count"), !config.has("full_attn_idxs"));
  if (config.has("layer_types")) {
    attends = window_layers(model, /*usual_period=*/0, /*full_first=*/false, "conv");
    attends.flip();
  } else if (config.has("full_attn_idxs")) {
    const std::vector<int> listed = config.array<int>("full_attn_idxs", config.items("full_attn_idxs"));
    for (int layer = 0; layer < std::ssize(attends); ++layer) attends[layer] = std::ranges::count(listed, layer) > 0;
  }
  return attends;
}

void map_keys(const Conversion& model, int usual_width, int usual_feed_forward) {
  const Settings& config = model.config();
  map_decoder_keys(model, {.width = usual_width,
                           .feed_forward = usual_feed_forward,
                           .key_heads = 8,
                           .context = 128000,
                           .epsilon = 1e-5,
                           .epsilon_key = "norm_eps"});
  map_rope(model, {.theta = 1e6});
  model.set_count("shortconv.l_cache", config.count_or("conv_L_cache", 3));
  if (config.has("sliding_window")) {
    model.set_count("attention.sliding_window", config.count("sliding_window", kMaxContext));
  }
}

void map_tensors(const Conversion& model) {
  const Settings& config = model.config();
  const std::vector<bool> attends = attention_layers(model);
  map_attention_layers(model, attends);
  model.drop_prefix("model.");
  model.map_embeddings("embed_tokens", config.flag_or("tie_embedding", is_tied(model, true)));
  model.map({{"embedding_norm", kOutputNorm}});
  for (size_t index = 0; const Conversion& layer : model.layers("layers")) {
    layer.map({{"operator_norm", "attn_norm"}, {"ffn_norm", "ffn_norm"}});
    map_feed_forward(layer, "feed_forward");
    if (attends[index++]) {
      layer.under("self_attn.", "attn_")
          .map({{"q_proj", "q"},
                {"k_proj", "k"},
                {"v_proj", "v"},
                {"out_proj", "output"},
                {"q_layernorm", "q_norm"},
                {"k_layernorm", "k_norm"}});
    } else {
      layer.under("conv.", "shortconv.")
          .map({{"in_proj", "in_proj"}, {"conv", "conv", squeezed}, {"out_proj", "out_proj"}});
    }
  }
}

void map_dense(const Conversion& model) {
  map_keys(model, /*usual_width=*/2560, /*usual_feed_forward=*/12288);
  map_tensors(model);
  // The config's width is only what a formula starts from.
  model.set_count("feed_forward_length", model.take("layers.0.feed_forward.w1.weight").matrix().rows);
}

void map_with_experts(const Conversion& model) {
  map_keys(model, /*usual_width=*/2048, /*usual_feed_forward=*/7168);
  map_mixture_keys(model, {.count = 32, .used = 4, .width = 1792, .dense_layers = 2});
  map_tensors(model);
}

}  // namespace

Family lfm2_family() { return {"lfm2", describe, {{"lfm2", map_dense}}}; }
Family lfm2moe_family() { return {"lfm2moe", describe, {{"lfm2_moe", map_with_experts}}}; }

}  // namespace khipu
