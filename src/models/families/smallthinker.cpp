// SmallThinker: the router reads a layer's input, so that its experts are known before attention runs. They are gated
// by ReLU. In the larger model every fourth layer sees everything, without RoPE, and the others have a window.
#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr WindowRule kWindows{.period = 4, .full_first = true};
constexpr Mixture kMixture{.activation = Activation::kRelu, .scores = Routing::Scores::kSigmoid};

Value describe(const Scope& model) {
  Value stream = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto attention = [&](const Scope& layer, Value input) {
    Heads heads = project_heads(layer, input);
    if (is_rotary_layer(layer, kWindows)) heads = rotate_heads(layer, heads, rotary);
    return attend(layer, heads, usual_attend(layer, heads.sizes, kWindows));
  };
  for (const Scope& layer : model.layers()) {
    const Value logits = layer.add(layer.linear("ffn_gate_inp", stream.width, layer.count("expert_count")), {stream});
    const auto experts = [&](const Scope& scope, Value input) {
      return routed_experts(scope, input, logits, kMixture);
    };
    stream = decoder_layer(layer, stream, {.mixer = attention, .feed_forward = experts});
  }
  return output_head(model, normalise(model, "output_norm", stream));
}

void map_primary_experts(const Conversion& layer, int /*index*/) {
  layer.map({{"block_sparse_moe.primary_router", "ffn_gate_inp"}});
  map_expert_matrices(layer, "block_sparse_moe.experts");
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  for (const char* unpublished : {"use_qk_norm", "moe_enable_secondary_experts", "moe_shared_primary_experts"}) {
    if (config.truth_or(unpublished, false)) config.fail_unsupported(unpublished);
  }
  if (!config.flag_or("moe_enable_early_router", true)) config.fail_unsupported("moe_enable_early_router");
  map_decoder_keys(model, {.width = 1536,
                           .feed_forward = 768,
                           .heads = 12,
                           .key_heads = 2,
                           .head_width = 128,
                           .context = 131072,
                           .activation = "",
                           .feed_forward_key = "moe_ffn_hidden_size"});
  map_rope(model, {.theta = 1e6});
  const int experts = config.count_or("moe_num_primary_experts", 32);
  model.set_count("expert_count", experts);
  model.set_count("expert_used_count", config.count_or("moe_num_active_primary_experts", 4, experts));
  model.set_count("expert_feed_forward_length", model.written().count("feed_forward_length"));
  map_scores(model, config.flag_or("moe_primary_router_apply_softmax", false) ? Routing::Scores::kSoftmax
                                                                              : Routing::Scores::kSigmoid);

  const std::vector<bool> none(model.written().count("block_count"), false);
  const std::vector<bool> all(none.size(), true);
  const std::vector<bool> slides =
      config.has("sliding_window_layout") ? marked_layers(model, "sliding_window_layout") : none;
  model.set("attention.rope_pattern", config.has("rope_layout") ? marked_layers(model, "rope_layout") : all);
  if (slides != none) {
    model.set_count("attention.sliding_window", config.count_or("sliding_window_size", 4096, kMaxContext));
    model.set("attention.sliding_window_pattern", slides);
  }
  map_decoder_tensors(model,
                      {.tied = config.flag_or("tie_word_embeddings", true), .feed_forward = map_primary_experts});
}

}  // namespace

Family smallthinker_family() { return {"smallthinker", describe, {{"smallthinker", map}}}; }

}  // namespace khipu
