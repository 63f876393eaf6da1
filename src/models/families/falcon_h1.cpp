// Falcon-H1: attention and Mamba 2 side by side in every layer. Its many multipliers are folded into the weights.
#include <algorithm>

#include "models/blocks/decoder.h"
#include "models/blocks/state_space.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/conversion/state_space_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  Value stream = embed_tokens(model);
  const Block attention = rotary_attention(model, Rope::Pairing::kHalves);
  const std::vector<Scope> layers = model.layers();
  const bool has_norm = std::ranges::any_of(layers, [](const Scope& layer) { return layer.has_module("ssm_norm"); });
  const Block state_space = has_norm ? mamba2_mixer : unnormalised_mamba2_mixer;
  for (const Scope& layer : layers) {
    const Value normed = normalise(layer, "attn_norm", stream);
    stream = layer.add(Add{}, {stream, layer.add(Add{}, {state_space(layer, normed), attention(layer, normed)})});
    // The one norm whose tensor has no suffix.
    const Norm ffn_norm{.epsilon = static_cast<float>(layer.positive("attention.layer_norm_rms_epsilon")),
                        .weight = layer.values("ffn_norm", {stream.width})};
    stream = layer.add(Add{}, {stream, swiglu(layer, layer.add(ffn_norm, {stream}))});
  }
  return output_head(model, normalise(model, "output_norm", stream));
}

float multiplier(const Conversion& part, std::string_view key) {
  return static_cast<float>(part.config().number_or(key, 1));
}

std::vector<float> multipliers(const Conversion& part, std::string_view key, size_t count) {
  return part.config().has(key) ? part.config().array<float>(key, count) : std::vector<float>(count, 1);
}

// A factor on a module's input leaves its bias as it is.
void fold(const Conversion& part, const std::string& module, float on_input, const Transform& on_output) {
  TensorRows& weight = *part.added(module + ".weight");
  weight = on_output(times(on_input)(weight));
  if (TensorRows* bias = part.added(module + ".bias")) *bias = on_output(*bias);
}

// One factor each for the gate, x, B, C and the steps.
Transform scale_mixer_parts(const Conversion& model, const Mamba2Sizes& sizes) {
  return [factors = multipliers(model, "ssm_multipliers", 5), sizes](const TensorRows& rows) {
    const int grouped = sizes.groups * sizes.state_width;
    std::vector<TensorRows> parts;
    for (int first = 0; const int count : {sizes.inner, sizes.inner, grouped, grouped, sizes.heads}) {
      parts.push_back(times(factors[parts.size()])(sliced(0, first, count)(rows)));
      first += count;
    }
    return joined(std::move(parts));
  };
}

void map_layer(const Conversion& layer, const Mamba2Sizes& sizes) {
  layer.map({{"input_layernorm", "attn_norm"},
             {"self_attn.q_proj", "attn_q"},
             {"self_attn.k_proj", "attn_k"},
             {"self_attn.v_proj", "attn_v"},
             {"self_attn.o_proj", "attn_output"},
             {"feed_forward.gate_proj", "ffn_gate"},
             {"feed_forward.up_proj", "ffn_up"},
             {"feed_forward.down_proj", "ffn_down"}});
  layer.map_tensor("pre_ff_layernorm.weight", "ffn_norm");
  map_mamba2_mixer(layer, "mamba", layer.config().flag_or("mamba_rms_norm", false));

  const float attention_in = multiplier(layer, "attention_in_multiplier");
  const std::vector<float> mlp = multipliers(layer, "mlp_multipliers", 2);
  fold(layer, "attn_q", attention_in, unchanged);
  fold(layer, "attn_k", attention_in, times(multiplier(layer, "key_multiplier")));
  fold(layer, "attn_v", attention_in, unchanged);
  fold(layer, "attn_output", 1, times(multiplier(layer, "attention_out_multiplier")));
  fold(layer, "ssm_in", multiplier(layer, "ssm_in_multiplier"), scale_mixer_parts(layer, sizes));
  fold(layer, "ssm_out", 1, times(multiplier(layer, "ssm_out_multiplier")));
  fold(layer, "ffn_gate", 1, times(mlp[0]));
  fold(layer, "ffn_down", 1, times(mlp[1]));
}

void map_ends(const Conversion& model) {
  model.drop_prefix("model.");
  model.map_embeddings("embed_tokens", model.config().flag_or("tie_word_embeddings", false));
  model.map({{"final_layernorm", "output_norm"}});
  const float embedding = multiplier(model, "embedding_multiplier");
  const float head = multiplier(model, "lm_head_multiplier");
  // With two factors, a tied table becomes two matrices.
  if (model.added("output.weight") == nullptr && head != embedding) {
    model.add("output.weight", *model.added("token_embd.weight"));
  }
  if (model.added("output.weight") != nullptr) fold(model, "output", 1, times(head));
  fold(model, "token_embd", 1, times(embedding));
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  if (config.flag_or("mamba_rms_norm", false) && config.flag_or("mamba_norm_before_gate", true)) {
    config.fail_unsupported("mamba_norm_before_gate");
  }
  map_decoder_keys(model, {.feed_forward = 14336, .key_heads = 8, .context = 8192, .epsilon = 1e-5});
  map_rope(model);
  const Mamba2Sizes sizes =
      hybrid_mamba2_sizes(config, config.is_null("mamba_d_ssm") ? expanded_width(model, "mamba_expand")
                                                                : config.count_or("mamba_d_ssm", 1024));
  map_mamba2_keys(model, sizes);
  map_ends(model);
  for (const Conversion& layer : model.layers("layers")) map_layer(layer, sizes);
}

}  // namespace

Family falcon_h1_family() { return {"falcon-h1", describe, {{"falcon_h1", map}}}; }

}  // namespace khipu
