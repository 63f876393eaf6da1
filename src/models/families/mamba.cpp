// Mamba, Falcon-Mamba and Mamba 2: each layer is one norm and one selective state space.
#include "models/blocks/decoder.h"
#include "models/blocks/state_space.h"
#include "models/conversion/state_space_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe_mamba(const Scope& model) {
  return decode(model, embed_tokens(model), {.mixer = mamba_mixer, .feed_forward = nullptr});
}

Value describe_mamba2(const Scope& model) {
  return decode(model, embed_tokens(model), {.mixer = mamba2_mixer, .feed_forward = nullptr});
}

void map_sizes(const Conversion& model, int usual_layers, int usual_width) {
  const Settings& config = model.config();
  const std::string activation = config.text_or("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.fail_unsupported("hidden_act");
  model.set_count("block_count", config.count_or("num_hidden_layers", usual_layers, kMaxLayers));
  model.set_count("context_length", kUnboundedContext);
  model.set_count("embedding_length", config.count_or("hidden_size", usual_width));
  model.set_count("feed_forward_length", 0);
  model.set_count("attention.head_count", 0);
  model.set_number("attention.layer_norm_rms_epsilon", config.positive_or("layer_norm_epsilon", 1e-5));
}

void map_mamba(const Conversion& model) {
  const Settings& config = model.config();
  map_sizes(model, /*usual_layers=*/32, /*usual_width=*/768);
  const std::vector<Conversion> layers = map_backbone(model, /*usually_tied=*/true);
  for (const Conversion& layer : layers) map_mamba_mixer(layer, "mixer");
  // Not from the config, where the rank may be "auto", and Falcon-Mamba's `expand` contradicts its intermediate_size.
  const Matrix widen = layers.front().take("mixer.dt_proj.weight").matrix();
  model.set_count("ssm.inner_size", widen.rows);
  model.set_count("ssm.time_step_rank", widen.columns);
  model.set_count("ssm.state_size", config.count_or("state_size", 16));
  model.set_count("ssm.conv_kernel", config.count_or("conv_kernel", 4));
  model.set("ssm.dt_b_c_rms", false);
}

void map_falcon_mamba(const Conversion& model) {
  map_mamba(model);
  model.set("ssm.dt_b_c_rms", true);
  model.set_number("ssm.dt_b_c_rms_epsilon", model.config().positive_or("mixer_rms_eps", 1e-6));
}

void map_mamba2(const Conversion& model) {
  const Settings& config = model.config();
  map_sizes(model, /*usual_layers=*/64, /*usual_width=*/4096);
  map_mamba2_keys(model, {.inner = expanded_width(model, "expand"),
                          .heads = config.count_or("num_heads", 128, kMaxHeads),
                          .groups = config.count_or("n_groups", 8, kMaxHeads),
                          .state_width = config.count_or("state_size", 128, kMaxHeadWidth),
                          .taps = config.count_or("conv_kernel", 4)});
  for (const Conversion& layer : map_backbone(model, /*usually_tied=*/false)) map_mamba2_mixer(layer, "mixer");
}

}  // namespace

Family mamba_family() { return {"mamba", describe_mamba, {{"mamba", map_mamba}, {"falcon_mamba", map_falcon_mamba}}}; }

Family mamba2_family() { return {"mamba2", describe_mamba2, {{"mamba2", map_mamba2}}}; }

}  // namespace khipu
