#include "models/conversion/decoder_mapping.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/conversion/expert_mapping.h"

namespace khipu {
namespace {

// For keys whose null means "work it out", and not "take the default".
int nullable_count(const Settings& config, std::string_view key, int usual, int derived, int limit) {
  return config.count_or(key, usual == 0 || config.is_null(key) ? derived : usual, limit);
}

// transformers has several names for the same function.
std::string_view usual_name(std::string_view activation) {
  if (activation == "swish") return "silu";
  return activation == "gelu_new" || activation == "gelu_python_tanh" ? "gelu_pytorch_tanh" : activation;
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

Conversion text_part(const Conversion& model) {
  // Both model.language_model.* and language_model.model.* are published.
  for (const char* prefix : {"model.", "language_model.", "model."}) model.drop_prefix(prefix);
  for (const char* part :
       {"vision_tower.", "vision_model.", "vision_embedder.", "visual.", "multi_modal_projector.", "embed_vision.",
        "audio_tower.", "embed_audio.", "vision_encoder.", "audio_encoder.", "patch_merge_mlp.", "mtp."}) {
    model.ignore(part);
  }
  return model.config().has("text_config") ? model.with_config("text_config") : model;
}

bool is_tied(const Conversion& model, bool usual) {
  const Settings& config = model.config();
  return config.flag_or("tie_word_embeddings", config.flag_or("text_config.tie_word_embeddings", usual));
}

void map_decoder_keys(const Conversion& model, const DecoderDefaults& defaults) {
  const Settings& config = model.config();
  if (!defaults.activation.empty() && config.has(defaults.activation_key) &&
      usual_name(config.text(defaults.activation_key)) != defaults.activation) {
    config.fail_unsupported(defaults.activation_key);
  }
  const int width = config.count_or("hidden_size", defaults.width);
  const int heads = config.count_or("num_attention_heads", defaults.heads, kMaxHeads);
  set_sizes(model,
            {.layers = config.count_or("num_hidden_layers", defaults.layers, kMaxLayers),
             .width = width,
             .feed_forward = config.count_or(defaults.feed_forward_key, defaults.feed_forward),
             .heads = heads,
             .context = config.count_or("max_position_embeddings", defaults.context, kMaxContext)},
            nullable_count(config, "num_key_value_heads", defaults.key_heads, heads, kMaxHeads));
  // Models with latent attention have no use for the key, and some set it to 0.
  const bool is_zero = config.has("head_dim") && config.has("kv_lora_rank") && config.count_or_zero("head_dim") == 0;
  const int head_width =
      is_zero ? 1 : nullable_count(config, "head_dim", defaults.head_width, width / heads, kMaxHeadWidth);
  if (head_width < 1 || head_width > kMaxHeadWidth)
    config.fail_damaged("num_attention_heads", "a divisor of hidden_size");
  model.set_count("attention.key_length", head_width);
  model.set_count("attention.value_length", head_width);
  model.set_number("attention.layer_norm_rms_epsilon", config.positive_or(defaults.epsilon_key, defaults.epsilon));
}

void map_window(const Conversion& model, int usual, int first_layer) {
  const Settings& config = model.config();
  const bool stated = config.has("sliding_window") || config.is_null("sliding_window");
  const int window = stated ? config.count_or_zero("sliding_window", kMaxContext) : usual;
  if (window == 0) return;
  model.set_count("attention.sliding_window", window);

  std::vector<bool> slides = window_layers(model, /*usual_period=*/0);
  if (!config.has("layer_types")) std::fill_n(slides.begin(), std::min<size_t>(first_layer, slides.size()), false);
  if (slides != std::vector<bool>(slides.size(), true)) model.set("attention.sliding_window_pattern", slides);
}

std::vector<bool> periodic_layers(int count, int period, bool full_first) {
  std::vector<bool> flags(count, true);
  for (int layer = full_first ? 0 : period - 1; period > 0 && layer < count; layer += period) flags[layer] = false;
  return flags;
}

std::vector<bool> window_layers(const Conversion& model, int usual_period, bool full_first,
                                std::string_view window_type) {
  const Settings& config = model.config();
  const int count = model.written().count("block_count");
  if (!config.has("layer_types")) return periodic_layers(count, usual_period, full_first);
  std::vector<bool> flags;
  for (const std::string& type : config.array<std::string>("layer_types", count)) {
    if (type != window_type && type != "full_attention" && type != "indexed_attention")
      config.fail_unsupported("layer_types");
    flags.push_back(type == window_type);
  }
  return flags;
}

// transformers pads the layer's number with zeros, to the length of the greatest one.
Settings layer_overrides(const Settings& config, int layer) {
  std::string number = std::to_string(layer);
  while (number.size() < 4 && !config.has("per_layer_config." + number)) number.insert(0, "0");
  return config.section("per_layer_config." + number);
}

std::vector<bool> marked_layers(const Conversion& model, std::string_view key) {
  const std::vector<int> marks = model.config().array<int>(key, model.written().count("block_count"));
  return {marks.begin(), marks.end()};
}

void map_expert_keys(const Conversion& model, int usual_count, int usual_used) {
  const Settings& config = model.config();
  const int count = config.count_or("num_local_experts", config.count_or("num_experts", usual_count));
  model.set_count("expert_count", count);
  model.set_count("expert_used_count", config.count_or("num_experts_per_tok", usual_used, count));
}

void map_attention(const Conversion& layer, Rope::Pairing pairing, std::string_view module) {
  const auto in = [&](std::string_view name) { return fmt::format("{}.{}", module, name); };
  layer.ignore(in("rotary_emb."));
  layer.map({{in("o_proj"), "attn_output"}});
  if (pairing == Rope::Pairing::kHalves && layer.has(in("qkv_proj.weight"))) {
    layer.map({{in("qkv_proj"), "attn_qkv"}});
    return;
  }
  const auto paired = [&](std::string_view key) -> Transform {
    if (pairing == Rope::Pairing::kHalves) return unchanged;
    const Settings written = layer.written();
    if (!written.is_array(key)) return pair_adjacent(written.count(key));
    // A hybrid's array has zeros for the layers without attention.
    return pair_adjacent(std::ranges::max(written.array<int>(key, written.count("block_count"))));
  };
  layer.map({{in("q_proj"), "attn_q", paired("attention.head_count")},
             {in("k_proj"), "attn_k", paired("attention.head_count_kv")},
             {in("v_proj"), "attn_v"}});
}

void map_decoder_ends(const Conversion& model, const DecoderLayout& layout) {
  model.drop_prefix("model.");
  model.ignore("rotary_emb.");
  model.map_embeddings("embed_tokens", layout.tied || model.config().flag_or("tie_word_embeddings", false));
  model.map({{"norm", "output_norm", layout.norm}});
}

std::vector<Conversion> map_decoder_tensors(const Conversion& model, const DecoderLayout& layout) {
  map_decoder_ends(model, layout);
  std::vector<Conversion> layers = model.layers("layers");
  for (int index = 0; index < std::ssize(layers); ++index) {
    const Conversion& layer = layers[index];
    layer.map({{"input_layernorm", "attn_norm", layout.norm},
               {"post_attention_layernorm", layout.feed_forward_norm, layout.norm}});
    layout.mixer ? layout.mixer(layer, index) : map_attention(layer, layout.pairing);
    const char* module = layer.has("block_sparse_moe.gate.weight") ? "block_sparse_moe" : "mlp";
    layout.feed_forward ? layout.feed_forward(layer, index) : map_feed_forward(layer, module);
  }
  return layers;
}

void map_early_decoder_keys(const Conversion& model, const EarlyDecoder& sizes) {
  set_sizes(model, sizes, sizes.heads);
  model.set_number("attention.layer_norm_epsilon", model.config().positive_or("layer_norm_epsilon", 1e-5));
}

}  // namespace khipu
