#include "models/conversion/decoder_mapping.h"

#include <fmt/core.h>

namespace khipu {
namespace {

// For keys whose null means "work it out", and not "take the default".
int nullable_count(const Settings& config, std::string_view key, int usual, int derived, int limit) {
  return config.count_or(key, usual == 0 || config.is_null(key) ? derived : usual, limit);
}

void map_attention(const Conversion& layer, Rope::Pairing pairing) {
  layer.ignore("self_attn.rotary_emb.");
  layer.map({{"self_attn.o_proj", "attn_output"}});
  if (pairing == Rope::Pairing::kHalves && layer.has("self_attn.qkv_proj.weight")) {
    layer.map({{"self_attn.qkv_proj", "attn_qkv"}});
    return;
  }
  const auto paired = [&](std::string_view heads) {
    return pairing == Rope::Pairing::kAdjacent ? pair_adjacent(layer.written().count(heads)) : unchanged;
  };
  layer.map({{"self_attn.q_proj", "attn_q", paired("attention.head_count")},
             {"self_attn.k_proj", "attn_k", paired("attention.head_count_kv")},
             {"self_attn.v_proj", "attn_v"}});
}

void map_dense_feed_forward(const Conversion& layer) {
  if (layer.has("mlp.gate_up_proj.weight")) {
    layer.map({{"mlp.gate_up_proj", "ffn_up"}});
  } else {
    layer.map({{"mlp.gate_proj", "ffn_gate"}, {"mlp.up_proj", "ffn_up"}});
  }
  layer.map({{"mlp.down_proj", "ffn_down"}});
}

void map_experts(const Conversion& layer, int count) {
  const std::string_view module = layer.has("block_sparse_moe.gate.weight") ? "block_sparse_moe" : "mlp";
  const std::string experts = fmt::format("{}.experts.", module);
  layer.map({{fmt::format("{}.gate", module), "ffn_gate_inp"}});
  if (layer.has(experts + "gate_up_proj")) {
    layer.add("ffn_gate_exps.weight", part_of_each(0, 2)(layer.take(experts + "gate_up_proj")));
    layer.add("ffn_up_exps.weight", part_of_each(1, 2)(layer.take(experts + "gate_up_proj")));
    layer.add("ffn_down_exps.weight", unchanged(layer.take(experts + "down_proj")));
    return;
  }
  const bool numbered = layer.has(experts + "0.w1.weight");
  const auto stack = [&](std::string_view projection) {
    std::vector<TensorRows> matrices;
    while (std::ssize(matrices) < count) {
      matrices.push_back(unchanged(layer.take(fmt::format("{}{}.{}.weight", experts, matrices.size(), projection))));
    }
    return stacked(std::move(matrices));
  };
  layer.add("ffn_gate_exps.weight", stack(numbered ? "w1" : "gate_proj"));
  layer.add("ffn_up_exps.weight", stack(numbered ? "w3" : "up_proj"));
  layer.add("ffn_down_exps.weight", stack(numbered ? "w2" : "down_proj"));
}

void set_sizes(const Conversion& model, const EarlyDecoder& sizes, int key_heads) {
  model.set_count("block_count", sizes.layers);
  model.set_count("context_length", sizes.context);
  model.set_count("embedding_length", sizes.width);
  model.set_count("feed_forward_length", sizes.feed_forward > 0 ? sizes.feed_forward : 4 * sizes.width);
  model.set_count("attention.head_count", sizes.heads);
  model.set_count("attention.head_count_kv", key_heads);
}

}  // namespace

void map_decoder_keys(const Conversion& model, const DecoderDefaults& defaults) {
  const Settings& config = model.config();
  const std::string activation = config.text_or("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") config.fail_unsupported("hidden_act");
  const int width = config.count_or("hidden_size", defaults.width);
  const int heads = config.count_or("num_attention_heads", defaults.heads, kMaxHeads);
  set_sizes(model,
            {.layers = config.count_or("num_hidden_layers", defaults.layers, kMaxLayers),
             .width = width,
             .feed_forward = config.count_or("intermediate_size", defaults.feed_forward),
             .heads = heads,
             .context = config.count_or("max_position_embeddings", defaults.context, kMaxContext)},
            nullable_count(config, "num_key_value_heads", defaults.key_heads, heads, kMaxHeads));
  const int head_width = nullable_count(config, "head_dim", defaults.head_width, width / heads, kMaxHeadWidth);
  if (head_width < 1 || head_width > kMaxHeadWidth)
    config.fail_damaged("num_attention_heads", "a divisor of hidden_size");
  model.set_count("attention.key_length", head_width);
  model.set_count("attention.value_length", head_width);
  model.set_number("attention.layer_norm_rms_epsilon", config.positive_or("rms_norm_eps", defaults.epsilon));
}

void map_window(const Conversion& model, int usual, int first_layer) {
  const Settings& config = model.config();
  const bool stated = config.has("sliding_window") || config.is_null("sliding_window");
  const int window = stated ? config.count_or_zero("sliding_window", kMaxContext) : usual;
  if (window == 0) return;
  model.set_count("attention.sliding_window", window);

  std::vector<bool> slides(model.written().count("block_count"));
  const auto types =
      config.has("layer_types") ? config.array<std::string>("layer_types", slides.size()) : std::vector<std::string>();
  for (int layer = 0; layer < std::ssize(slides); ++layer) {
    slides[layer] = types.empty() ? layer >= first_layer : types[layer] == "sliding_attention";
    if (!types.empty() && !slides[layer] && types[layer] != "full_attention") config.fail_unsupported("layer_types");
  }
  if (slides != std::vector<bool>(slides.size(), true)) model.set("attention.sliding_window_pattern", slides);
}

void map_expert_keys(const Conversion& model, int usual_count, int usual_used) {
  const Settings& config = model.config();
  const int count = config.count_or("num_local_experts", config.count_or("num_experts", usual_count));
  model.set_count("expert_count", count);
  model.set_count("expert_used_count", config.count_or("num_experts_per_tok", usual_used, count));
}

std::vector<Conversion> map_decoder_tensors(const Conversion& model, const DecoderLayout& layout) {
  model.drop_prefix("model.");
  model.ignore("rotary_emb.");
  model.map_embeddings("embed_tokens", layout.tied || model.config().flag_or("tie_word_embeddings", false));
  model.map({{"norm", "output_norm"}});
  const int experts = model.written().count_or_zero("expert_count");
  std::vector<Conversion> layers = model.layers("layers");
  for (const Conversion& layer : layers) {
    layer.map({{"input_layernorm", "attn_norm"}, {"post_attention_layernorm", layout.feed_forward_norm}});
    map_attention(layer, layout.pairing);
    if (experts == 0 || layer.has("mlp.down_proj.weight")) {
      map_dense_feed_forward(layer);
    } else {
      map_experts(layer, experts);
    }
  }
  return layers;
}

void map_early_decoder_keys(const Conversion& model, const EarlyDecoder& sizes) {
  set_sizes(model, sizes, sizes.heads);
  model.set_number("attention.layer_norm_epsilon", model.config().positive_or("layer_norm_epsilon", 1e-5));
}

}  // namespace khipu
