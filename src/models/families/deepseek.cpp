// DeepSeek V2 and V3, and Kimi K2: latent attention, and many small experts beside shared ones after a few dense
// layers. GLM-4.5 has V3's experts with ordinary attention, of which half of each head turns.
#include <fmt/core.h>

#include <cmath>

#include "models/families/deepseek.h"

#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/blocks/latent_attention.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/latent_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

// In these files alone it holds a tenth of the config's mscale_all_dim.
constexpr std::string_view kYarnWeight = "rope.scaling.yarn_log_multiplier";
constexpr std::string_view kYarnMagnitude = "rope.scaling.yarn_attn_factor";

Value describe_deepseek(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const auto attention = [how = deepseek_positions(model)](const Scope& layer, Value input) {
    return latent_attention(layer, input, how);
  };
  return decode(model, embedded, {.mixer = attention, .feed_forward = deepseek_experts});
}

Value describe_glm(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto attention = [&](const Scope& layer, Value input) {
    Heads heads = project_heads(layer, input);
    if (layer.has_module("attn_q_norm") || layer.has_module("attn_k_norm")) heads = normalise_heads(layer, heads);
    return attend(layer, rotate_heads(layer, heads, rotary));
  };
  return decode(model, embedded,
                {.mixer = attention, .feed_forward = deepseek_experts, .feed_forward_norm = "post_attention_norm"});
}

void map_latent_decoder(const Conversion& model) {
  model.set_count("attention.head_count_kv", 1);
  map_latent_keys(model);
  map_deepseek_rope(model);
  map_decoder_tensors(model, {.mixer = [](const Conversion& layer, int /*index*/) { map_latent_attention(layer); }});
  ignore_draft_layers(model);
}

void map_deepseek_v2(const Conversion& model) {
  const std::string method = model.config().text_or("topk_method", "greedy");
  if (method != "greedy" && method != "group_limited_greedy") model.config().fail_unsupported("topk_method");
  map_decoder_keys(model, {});
  map_mixture_keys(model, {.count = 64,
                           .width = 1407,
                           .shared = 2,
                           .scores = Routing::Scores::kSoftmax,
                           .may_have_groups = method != "greedy"});
  model.set("expert_weights_norm", false);  // transformers does not read V2's norm_topk_prob
  map_latent_decoder(model);
}

void map_deepseek_v3(const Conversion& model) {
  map_deepseek_v3_keys(model, /*usual_context=*/4096);
  map_latent_decoder(model);
}

void map_glm(const Conversion& model) {
  map_decoder_keys(
      model, {.layers = 46, .feed_forward = 10944, .heads = 96, .key_heads = 8, .context = 131072, .epsilon = 1e-5});
  map_mixture_keys(model, {.count = 128, .used = 8, .width = 1408, .shared = 1, .dense_layers = 1});
  map_rope(model, {.share = 0.5});
  const bool has_head_norms = model.config().flag_or("use_qk_norm", false);
  for (const Conversion& layer : map_decoder_tensors(model, {.feed_forward_norm = "post_attention_norm"})) {
    if (has_head_norms) layer.map({{"self_attn.q_norm", "attn_q_norm"}, {"self_attn.k_norm", "attn_k_norm"}});
  }
  ignore_draft_layers(model);
}

}  // namespace

LatentAttention deepseek_positions(const Scope& model) {
  RopeSettings rope = rope_settings(model);
  LatentAttention how;
  if (const double tenth = model.number_or(kYarnWeight, 0); tenth > 0 && rope.extrapolation > 0) {
    how.scale_factor = std::pow(yarn_magnitude(rope.factor, 10 * tenth), 2);
    if (!model.has(kYarnMagnitude)) rope.magnitude *= yarn_magnitude(rope.factor, tenth) / yarn_magnitude(rope.factor);
  }
  how.rotary = add_rotary(model, Rope::Pairing::kAdjacent, rope);
  if (const double beta = model.number_or("attention.temperature_scale", 0); beta > 0) {
    how.temperature = {static_cast<float>(beta), model.count("attention.temperature_length", kMaxContext)};
  }
  return how;
}

// Some files name no scoring function. A selection bias came in together with the sigmoid.
Value deepseek_experts(const Scope& layer, Value input) {
  const auto scores = layer.has_tensor("exp_probs_b.bias") ? Routing::Scores::kSigmoid : Routing::Scores::kSoftmax;
  return dense_or_experts({.scores = scores, .renormalise = false})(layer, input);
}

void map_deepseek_v3_keys(const Conversion& model, int usual_context) {
  if (model.config().text_or("scoring_func", "sigmoid") != "sigmoid") model.config().fail_unsupported("scoring_func");
  map_decoder_keys(model, {.layers = 61, .width = 7168, .feed_forward = 18432, .heads = 128, .context = usual_context});
  map_mixture_keys(model, {.count = 256,
                           .used = 8,
                           .width = 2048,
                           .shared = 1,
                           .groups = 8,
                           .groups_used = 4,
                           .dense_layers = 3,
                           .scale = 2.5});
}

void ignore_draft_layers(const Conversion& model) {
  const Settings& config = model.config();
  const int drafts =
      config.has("num_nextn_predict_layers") ? config.count_or_zero("num_nextn_predict_layers", kMaxLayers) : 1;
  const int trunk = model.written().count("block_count");
  model.set_count("nextn_predict_layers", 0);
  for (int layer = trunk; layer < trunk + drafts; ++layer) model.ignore(fmt::format("layers.{}.", layer));
}

void map_deepseek_rope(const Conversion& model) {
  map_rope(model, {.channels = model.written().count("rope.dimension_count")});
  const Settings rope = rope_section(model.config());
  const double all_channels = rope.number_or("mscale_all_dim", 0);
  if (all_channels == 0 || model.written().text_or("rope.scaling.type", "") != "yarn") return;
  model.set_number(kYarnWeight, all_channels / 10);
  const double factor = model.written().positive("rope.scaling.factor");
  const double weight = rope.number_or("mscale", 0);
  const double usual =
      weight > 0 ? yarn_magnitude(factor, weight) / yarn_magnitude(factor, all_channels) : yarn_magnitude(factor);
  model.set_number(kYarnMagnitude, rope.positive_or("attention_factor", usual));
}

Family deepseek2_family() {
  return {"deepseek2",
          describe_deepseek,
          {{"deepseek_v2", map_deepseek_v2}, {"deepseek_v3", map_deepseek_v3}, {"kimi_k2", map_deepseek_v3}}};
}

Family glm4moe_family() { return {"glm4moe", describe_glm, {{"glm4_moe", map_glm}}}; }

}  // namespace khipu
