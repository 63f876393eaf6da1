// Nemotron-H and Nemotron 3: a layer is one block, which is Mamba 2, attention without positions, or a feed-forward
// block with a squared ReLU and no gate, dense or in experts.
#include <map>

#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/blocks/state_space.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/state_space_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value block(const Scope& layer, Value input) {
  if (layer.count_or_zero("feed_forward_length") == 0) {
    const bool attends = layer.count_or_zero("attention.head_count_kv") > 0;
    return attends ? attend(layer, project_heads(layer, input)) : mamba2_mixer(layer, input);
  }
  return dense_or_experts(
      {.activation = Activation::kReluSquared, .scores = Routing::Scores::kSigmoid, .gated = false})(layer, input);
}

Value describe(const Scope& model) {
  return decode(model, embed_tokens(model), {.mixer = block, .feed_forward = nullptr});
}

// The letters of hybrid_override_pattern.
constexpr char kMamba = 'M';
constexpr char kAttention = '*';
constexpr char kDense = '-';
constexpr char kExperts = 'E';

std::string layer_pattern(const Settings& config) {
  static const std::map<std::string, char> kLetters = {{"mamba", kMamba},         {"linear_attention", kMamba},
                                                       {"attention", kAttention}, {"full_attention", kAttention},
                                                       {"mlp", kDense},           {"moe", kExperts}};
  const char* key = config.has("layer_types") ? "layer_types" : "layers_block_type";
  std::string pattern;
  if (config.has(key)) {
    for (const std::string& type : config.array<std::string>(key, config.items(key))) {
      pattern += kLetters.contains(type) ? kLetters.at(type) : '?';
    }
  } else {
    key = "hybrid_override_pattern";
    pattern = config.text_or(key, "ME*-");
  }
  if (pattern.empty() || pattern.size() > kMaxLayers || pattern.find_first_not_of("M*-E") != std::string::npos) {
    config.fail_unsupported(key);
  }
  return pattern;
}

bool has_experts(const Conversion& model) { return layer_pattern(model.config()).find(kExperts) != std::string::npos; }

void map_routing(const Conversion& model) {
  const Settings& config = model.config();
  map_mixture_keys(model, {.count = 8, .used = 2, .width = 7688, .shared = 1});
  model.set_count("expert_shared_feed_forward_length", config.count_or("moe_shared_expert_intermediate_size", 7688));
  if (config.has("moe_latent_size")) model.set_count("moe_latent_size", config.count("moe_latent_size"));
}

void map_keys(const Conversion& model, const std::string& pattern) {
  const Settings& config = model.config();
  const Settings written = model.written();
  if (config.text_or("mamba_hidden_act", "silu") != "silu") config.fail_unsupported("mamba_hidden_act");
  map_decoder_keys(model, {.feed_forward = 21504,
                           .key_heads = 8,
                           .head_width = config.count_or("attention_head_dim", 128, kMaxHeadWidth),
                           .epsilon = 1e-5,
                           .activation = "relu2",
                           .activation_key = "mlp_hidden_act",
                           .epsilon_key = "layer_norm_epsilon"});
  model.set_count("block_count", static_cast<int>(pattern.size()));
  model.set_count("context_length", kUnboundedContext);
  // These say nothing new, but llama.cpp's files have them.
  model.set_number("attention.layer_norm_epsilon", written.positive("attention.layer_norm_rms_epsilon"));
  model.set_count("rope.dimension_count", written.count("embedding_length") / written.count("attention.head_count"));
  model.set("rope.scaling.finetuned", false);

  const int heads = config.count_or("mamba_num_heads", 128, kMaxHeads);
  map_mamba2_keys(model, {.inner = heads * config.count_or("mamba_head_dim", 64, kMaxHeadWidth),
                          .heads = heads,
                          .groups = config.count_or("mamba_n_groups", config.count_or("n_groups", 8)),
                          .state_width = config.count_or("ssm_state_size", 128),
                          .taps = config.count_or("mamba_d_conv", config.count_or("conv_kernel", 4))});
  if (has_experts(model)) map_routing(model);

  std::vector<bool> attends;
  std::vector<int32_t> widths;
  for (const char kind : pattern) {
    attends.push_back(kind == kAttention);
    const char* width = kind == kExperts ? "expert_feed_forward_length" : "feed_forward_length";
    widths.push_back(kind == kExperts || kind == kDense ? written.count(width) : 0);
  }
  map_attention_layers(model, attends);
  model.set("feed_forward_length", widths);
}

void map(const Conversion& model) {
  const std::string pattern = layer_pattern(model.config());
  map_keys(model, pattern);
  const std::vector<Conversion> layers = map_backbone(model, /*usually_tied=*/false);
  model.ignore("mtp.");
  for (size_t index = 0; index < layers.size(); ++index) {
    const Conversion& layer = layers[index];
    // Nothing rotates, but llama.cpp's converter pairs the channels all the same.
    if (pattern[index] == kAttention) map_attention(layer, Rope::Pairing::kAdjacent, "mixer");
    if (pattern[index] == kMamba) map_mamba2_mixer(layer, "mixer");
    if (pattern[index] == kDense) layer.map({{"mixer.up_proj", "ffn_up"}, {"mixer.down_proj", "ffn_down"}});
    if (pattern[index] == kExperts) map_experts(layer, "mixer");
    if (pattern[index] == kExperts && model.config().has("moe_latent_size")) {
      layer.map({{"mixer.fc1_latent_proj", "ffn_latent_down"}, {"mixer.fc2_latent_proj", "ffn_latent_up"}});
    }
  }
}

}  // namespace

Family nemotron_h_family() { return {"nemotron_h", describe, {{"nemotron_h", map}}}; }

Family nemotron_h_moe_family() { return {"nemotron_h_moe", describe, {{"nemotron_h", map, has_experts}}}; }

}  // namespace khipu
