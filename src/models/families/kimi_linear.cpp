// Kimi Linear: delta nets with a decay for each key channel, latent attention without positions, and DeepSeek's
// experts.
#include <fmt/core.h>

#include <algorithm>

#include "models/blocks/decoder.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/experts.h"
#include "models/blocks/latent_attention.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/latent_mapping.h"
#include "models/conversion/state_space_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value mixer(const Scope& layer, Value input) {
  const bool attends = layer.count_or_zero("attention.head_count_kv") > 0;
  return attends ? latent_attention(layer, input) : channel_delta_net(layer, input);
}

Value describe(const Scope& model) {
  return decode(model, embed_tokens(model),
                {.mixer = mixer, .feed_forward = dense_or_experts({.scores = Routing::Scores::kSigmoid})});
}

std::vector<bool> attention_layers(const Conversion& model) {
  constexpr std::string_view kListed = "linear_attn_config.full_attn_layers";  // counted from 1
  const Settings& config = model.config();
  std::vector<bool> attends = window_layers(model, /*usual_period=*/4, /*full_first=*/true, "linear_attention");
  attends.flip();
  if (config.has("layer_types")) return attends;
  attends[0] = false;
  if (config.has(kListed)) {
    const std::vector<int> listed = config.array<int>(kListed, config.items(kListed));
    for (int layer = 0; layer < std::ssize(attends); ++layer)
      attends[layer] = std::ranges::count(listed, layer + 1) > 0;
  }
  return attends;
}

void map_keys(const Conversion& model) {
  const Settings& config = model.config();
  const Settings delta = config.section("linear_attn_config");
  if (config.text_or("moe_router_activation_func", "sigmoid") != "sigmoid") {
    config.fail_unsupported("moe_router_activation_func");
  }
  map_decoder_keys(model, {.layers = 27,
                           .width = 2304,
                           .feed_forward = 9216,
                           .context = config.count_or("model_max_length", 1 << 20, kMaxContext),
                           .epsilon = 1e-5});
  // No row has this width, but llama.cpp's files state it.
  const int head_width = model.written().count("attention.value_length");
  map_latent_keys(model, {.query_rank = 0});
  model.set_count("attention.value_length", head_width);
  model.set_count("attention.head_count_kv", 1);
  map_mixture_keys(model, {.count = 256, .used = 8, .width = 1024, .shared = 1, .dense_layers = 1, .scale = 2.446});

  // GGUF has one count of heads for both kinds of layer.
  const int heads = model.written().count("attention.head_count");
  if (delta.count_or("num_heads", config.count_or("linear_num_heads", 32)) != heads) {
    config.fail_unsupported("num_attention_heads", "Choose a model whose delta nets have as many heads");
  }
  model.set_count("kda.head_dim", delta.count_or("head_dim", config.count_or("linear_head_dim", 128)));
  model.set_count("ssm.conv_kernel",
                  delta.count_or("short_conv_kernel_size", config.count_or("linear_conv_kernel_dim", 4)));
}

void map(const Conversion& model) {
  map_keys(model);
  const std::vector<bool> attends = attention_layers(model);
  map_attention_layers(model, attends);
  const auto map_mixer = [&](const Conversion& layer, int index) {
    attends[index] ? map_latent_attention(layer) : map_channel_delta_net(layer, reshaped({1, 1, -1, 1}));
  };
  // The publisher calls a dense block mlp, and transformers gives it the experts' name.
  const auto map_block = [](const Conversion& layer, int /*index*/) {
    map_feed_forward(layer, layer.has("mlp.up_proj.weight") ? "mlp" : "block_sparse_moe");
  };
  map_decoder_tensors(model, {.mixer = map_mixer, .feed_forward = map_block});
}

}  // namespace

Family kimi_linear_family() { return {"kimi-linear", describe, {{"kimi_linear", map}}}; }

}  // namespace khipu
