// The keys and tensors of Mamba's mixers, alone or in a hybrid.
#pragma once

#include <string_view>
#include <vector>

#include "models/conversion/conversion.h"

namespace khipu {

// What llama.cpp's converter gives a model that knows no positions.
inline constexpr int kUnboundedContext = 1 << 20;

struct Mamba2Sizes {
  int inner = 0;
  int heads = 0;
  int groups = 0;
  int state_width = 0;
  int taps = 0;
};

// The config's factor of that name, times the embedding length.
int expanded_width(const Conversion& model, std::string_view key);

// With transformers' names for a hybrid: mamba_n_heads and the like.
Mamba2Sizes hybrid_mamba2_sizes(const Settings& config, int inner);

void map_mamba2_keys(const Conversion& model, const Mamba2Sizes& sizes);

// Gives the other layers no key heads, which is how a file tells them apart.
void map_attention_layers(const Conversion& model, const std::vector<bool>& attends);

// The embeddings, the norms and the output head under "backbone.". Returns the layers, whose blocks are in "mixer".
std::vector<Conversion> map_backbone(const Conversion& model, bool usually_tied);

void map_mamba_mixer(const Conversion& layer, std::string_view module);
void map_mamba2_mixer(const Conversion& layer, std::string_view module, bool has_norm = true);

// Kimi's delta net, from the layer's self_attn. Converters differ in the shape that they give ssm_a.
void map_channel_delta_net(const Conversion& layer, const Transform& decay_shape);

}  // namespace khipu
