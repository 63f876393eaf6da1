#include "models/conversion/expert_mapping.h"
#include "models/conversion/mxfp4.h"

#include <fmt/core.h>

#include <string>

namespace khipu {
namespace {

struct Projections {
  std::string_view gate;  // empty if the block has none
  std::string_view up;
  std::string_view down;
};

// `block` ends with a dot.
Projections projections_in(const Conversion& layer, const std::string& block) {
  if (layer.has(block + "w2.weight")) return {"w1", "w3", "w2"};
  if (layer.has(block + "down.weight")) return {"gate", "up", "down"};
  return {layer.has(block + "gate_proj.weight") ? "gate_proj" : "", "up_proj", "down_proj"};
}

bool is_dense_block(const Conversion& layer, const std::string& block) {
  const Projections names = projections_in(layer, block);
  return layer.has(fmt::format("{}{}.weight", block, names.down)) ||
         layer.has(fmt::format("{}{}.weight", block, names.up));
}

void map_dense_block(const Conversion& layer, const std::string& block, std::string_view suffix) {
  const auto map = [&](std::string_view from, std::string_view to) {
    if (!from.empty()) layer.map({{block + std::string(from), fmt::format("{}{}", to, suffix)}});
  };
  const Projections names = projections_in(layer, block);
  map(names.gate, "ffn_gate");
  if (!layer.has(block + "gate_up_proj.weight")) {
    map(names.up, "ffn_up");
  } else if (suffix.empty()) {
    map("gate_up_proj", "ffn_up");
  } else {
    const TensorRows fused = layer.take(block + "gate_up_proj.weight");
    const int64_t half = fused.shape.empty() ? 0 : fused.shape[0] / 2;
    layer.add(fmt::format("ffn_gate{}.weight", suffix), sliced(0, 0, half)(fused));
    layer.add(fmt::format("ffn_up{}.weight", suffix), sliced(0, half, half)(fused));
  }
  map(names.down, "ffn_down");
}

// Most checkpoints have [experts][outputs][inputs], and some the last two the other way round. The shapes of a gated
// block tell which, whatever its widths.
void map_stacks(const Conversion& layer, const std::string& prefix) {
  const CheckpointTensor& down = layer.take(prefix + "down_proj");
  if (layer.has(prefix + "up_proj")) {
    layer.add("ffn_up_exps.weight", layer.take(prefix + "up_proj"));
    layer.add("ffn_down_exps.weight", down);
    return;
  }
  const CheckpointTensor& fused = layer.take(prefix + "gate_up_proj");
  const bool is_transposed = fused.shape.size() == 3 && down.shape.size() == 3 && fused.shape[1] == down.shape[2] &&
                             fused.shape[2] == 2 * down.shape[1];
  const Transform upright = is_transposed ? transposed : unchanged;
  layer.add("ffn_gate_exps.weight", part_of_each(0, 2)(upright(fused)));
  layer.add("ffn_up_exps.weight", part_of_each(1, 2)(upright(fused)));
  layer.add("ffn_down_exps.weight", upright(down));
}

// The first of the keys that the config has, or else the first.
std::string_view spelling(const Settings& config, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (config.has(key)) return key;
  }
  return *keys.begin();
}

}  // namespace

void map_scores(const Conversion& model, Routing::Scores scores) {
  model.set_count("expert_gating_func", scores == Routing::Scores::kSoftmax   ? 1
                                        : scores == Routing::Scores::kSigmoid ? 2
                                                                              : 4);
}

void map_mixture_keys(const Conversion& model, const MixtureDefaults& defaults) {
  const Settings& config = model.config();
  const auto count_or = [&](std::initializer_list<std::string_view> keys, int usual, int limit = kMaxCount) {
    const std::string_view key = spelling(config, keys);
    return usual == 0 ? config.count(key, limit) : config.count_or(key, usual, limit);
  };
  const auto maybe_zero = [&](std::initializer_list<std::string_view> keys, int usual) {
    const std::string_view key = spelling(config, keys);
    return config.has(key) || config.is_null(key) ? config.count_or_zero(key) : usual;
  };
  const int count = count_or({"n_routed_experts", "num_experts", "num_local_experts"}, defaults.count);
  model.set_count("expert_count", count);
  model.set_count("expert_used_count",
                  count_or({"num_experts_per_tok", "num_experts_per_token"}, defaults.used, count));
  model.set_count("expert_feed_forward_length", count_or({"moe_intermediate_size"}, defaults.width));
  model.set_count("expert_shared_count", maybe_zero({"n_shared_experts", "num_shared_experts"}, defaults.shared));
  model.set_count("leading_dense_block_count",
                  maybe_zero({"first_k_dense_replace", "num_dense_layers"}, defaults.dense_layers));
  map_scores(model, defaults.scores);
  model.set_number("expert_weights_scale", config.positive_or("routed_scaling_factor", defaults.scale));
  model.set("expert_weights_norm",
            config.flag_or(spelling(config, {"norm_topk_prob", "moe_renormalize"}), defaults.renormalise));

  // Groups that are all open are one group, and llama.cpp takes them in no other form.
  const int groups = maybe_zero({"n_group", "num_expert_group"}, defaults.groups);
  const int groups_used = maybe_zero({"topk_group"}, defaults.groups_used);
  const bool has_groups = defaults.may_have_groups && groups_used > 0 && groups_used < groups;
  model.set_count("expert_group_count", has_groups ? groups : 1);
  model.set_count("expert_group_used_count", has_groups ? groups_used : 1);
}

void map_gate_limit(const Conversion& model, double usual) {
  const std::vector<float> limits(model.written().count("block_count"),
                                  static_cast<float>(model.config().number_or("swiglu_limit", usual)));
  for (const char* key : {"swiglu_clamp_exp", "swiglu_clamp_shexp"}) model.set(key, limits);
}

void map_expert_matrices(const Conversion& layer, std::string_view experts) {
  const std::string prefix = fmt::format("{}.", experts);
  if (layer.has(prefix + "down_proj")) return map_stacks(layer, prefix);
  const int count = layer.written().count("expert_count");
  const auto stack = [&](std::string_view from, std::string_view to) {
    if (from.empty()) return;
    std::vector<TensorRows> matrices;
    while (std::ssize(matrices) < count) {
      const std::string module = fmt::format("{}{}.{}", prefix, matrices.size(), from);
      const CheckpointTensor& weight = layer.take(module + ".weight");
      const bool is_packed = weight.scales == nullptr && layer.has(module + ".scale");
      matrices.push_back(is_packed ? mxfp4_matrix(weight, layer.take(module + ".scale")) : unchanged(weight));
    }
    layer.add(to, stacked(std::move(matrices)));
  };
  const Projections names = projections_in(layer, prefix + "0.");
  stack(names.gate, "ffn_gate_exps.weight");
  stack(names.up, "ffn_up_exps.weight");
  stack(names.down, "ffn_down_exps.weight");
}

void map_router(const Conversion& layer, std::string_view module) {
  const std::string prefix = fmt::format("{}.", module);
  layer.map({{prefix + (layer.has(prefix + "router.weight") ? "router" : "gate"), "ffn_gate_inp"}});
  for (const char* bias : {"gate.e_score_correction_bias", "e_score_correction_bias", "expert_bias"}) {
    if (layer.has(prefix + bias)) layer.add("exp_probs_b.bias", unchanged(layer.take(prefix + bias)));
  }
  for (const char* shared : {"shared_expert.", "shared_experts."}) {
    if (is_dense_block(layer, prefix + shared)) map_dense_block(layer, prefix + shared, "_shexp");
  }
  if (layer.has(prefix + "shared_expert_gate.weight")) {
    layer.map({{prefix + "shared_expert_gate", "ffn_gate_inp_shexp"}});
  }
}

void map_experts(const Conversion& layer, std::string_view module) {
  map_router(layer, module);
  map_expert_matrices(layer, fmt::format("{}.experts", module));
}

void map_feed_forward(const Conversion& layer, std::string_view module) {
  const std::string block = fmt::format("{}.", module);
  if (layer.written().count_or_zero("expert_count") == 0 || is_dense_block(layer, block)) {
    map_dense_block(layer, block, "");
  } else {
    map_experts(layer, module);
  }
}

}  // namespace khipu
