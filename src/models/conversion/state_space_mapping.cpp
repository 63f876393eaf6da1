#include "models/conversion/state_space_mapping.h"

#include <fmt/core.h>

#include <limits>

namespace khipu {
namespace {

// GGUF has no key for a limit, and no published model sets one.
void refuse_step_limit(const Settings& config, std::string_view key) {
  if (!config.has(key)) return;
  const std::vector<double> limits = config.array<double>(key, 2);
  if (limits[0] > 0 || limits[1] < std::numeric_limits<float>::max()) config.fail_unsupported(key);
}

void map_shared_tensors(const Conversion& layer, const std::string& prefix, const Transform& shape) {
  layer.map({{prefix + "in_proj", "ssm_in"}, {prefix + "out_proj", "ssm_out"}});
  layer.map({{prefix + "conv1d", "ssm_conv1d", squeezed}});
  layer.map_tensor(prefix + "A_log", "ssm_a", chain({negative_exp, shape}));
  layer.map_tensor(prefix + "D", "ssm_d", shape);
}

}  // namespace

int expanded_width(const Conversion& model, std::string_view key) {
  const int width = model.written().count("embedding_length");
  return model.config().count_or(key, 2, kMaxCount / width) * width;
}

Mamba2Sizes hybrid_mamba2_sizes(const Settings& config, int inner) {
  return {.inner = inner,
          .heads = config.count_or("mamba_n_heads", 128, kMaxHeads),
          .groups = config.count_or("mamba_n_groups", 1, kMaxHeads),
          .state_width = config.count_or("mamba_d_state", 256, kMaxHeadWidth),
          .taps = config.count_or("mamba_d_conv", 4)};
}

void map_mamba2_keys(const Conversion& model, const Mamba2Sizes& sizes) {
  refuse_step_limit(model.config(), "time_step_limit");
  refuse_step_limit(model.config(), "mamba_dt_limit");
  model.set_count("ssm.inner_size", sizes.inner);
  model.set_count("ssm.time_step_rank", sizes.heads);
  model.set_count("ssm.group_count", sizes.groups);
  model.set_count("ssm.state_size", sizes.state_width);
  model.set_count("ssm.conv_kernel", sizes.taps);
}

void map_attention_layers(const Conversion& model, const std::vector<bool>& attends) {
  const int heads = model.written().count("attention.head_count_kv");
  std::vector<int32_t> each(attends.size());
  for (size_t layer = 0; layer < each.size(); ++layer) each[layer] = attends[layer] ? heads : 0;
  model.set("attention.head_count_kv", each);
}

std::vector<Conversion> map_backbone(const Conversion& model, bool usually_tied) {
  model.drop_prefix("model.");
  model.drop_prefix("backbone.");
  // Mamba's own code names the table in the singular.
  model.map_embeddings(model.has("embedding.weight") ? "embedding" : "embeddings",
                       model.config().flag_or("tie_word_embeddings", usually_tied));
  model.map({{"norm_f", "output_norm"}});
  std::vector<Conversion> layers = model.layers("layers");
  for (const Conversion& layer : layers) layer.map({{"norm", "attn_norm"}});
  return layers;
}

void map_mamba_mixer(const Conversion& layer, std::string_view module) {
  const std::string prefix = fmt::format("{}.", module);
  map_shared_tensors(layer, prefix, unchanged);
  layer.map({{prefix + "x_proj", "ssm_x"}, {prefix + "dt_proj", "ssm_dt"}});
}

void map_mamba2_mixer(const Conversion& layer, std::string_view module, bool has_norm) {
  const std::string prefix = fmt::format("{}.", module);
  map_shared_tensors(layer, prefix, reshaped({-1, 1}));
  layer.map_tensor(prefix + "dt_bias", "ssm_dt.bias");
  if (has_norm) layer.map({{prefix + "norm", "ssm_norm", reshaped({layer.written().count("ssm.group_count"), -1})}});
}

void map_channel_delta_net(const Conversion& layer, const Transform& decay_shape) {
  const Conversion net = layer.under("self_attn.", "");
  const Transform by_channel = reshaped({1, -1, 1, net.written().count("ssm.conv_kernel")});
  for (const char part : {'q', 'k', 'v'}) {
    net.map({{fmt::format("{}_proj", part), fmt::format("attn_{}", part)},
             {fmt::format("{}_conv1d", part), fmt::format("ssm_conv1d_{}", part), by_channel}});
  }
  net.map({{"f_a_proj", "ssm_f_a"},
           {"f_b_proj", "ssm_f_b"},
           {"g_a_proj", "ssm_g_a"},
           {"g_b_proj", "ssm_g_b"},
           {"b_proj", "ssm_beta"},
           {"o_norm", "ssm_norm"},
           {"o_proj", "attn_output"}});
  net.map_tensor("A_log", "ssm_a", chain({negative_exp, decay_shape}));
  net.map_tensor("dt_bias", "ssm_dt.bias");
}

}  // namespace khipu
