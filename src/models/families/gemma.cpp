// Gemma 2 and 3: norms on both sides of each block, GeGLU, and layers with a window between those that see everything.
// Gemma 2 caps its scores. Gemma 3 normalises query and key heads instead.
#include "models/families/gemma.h"

#include <algorithm>
#include <cmath>

#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr int kGemma2Period = 2;
constexpr int kGemma3Period = 6;

// The 27B models scale scores by width / heads, which is not their heads' width. llama.cpp's converter does not write
// the scale down, so its files are told by their depth.
int scaling_width(const Scope& layer, const HeadSizes& sizes, int layers_of_27b) {
  if (layer.count("block_count") != layers_of_27b) return sizes.key_width;
  return std::max(layer.count("embedding_length") / sizes.query_heads, 1);
}

Value describe_gemma2(const Scope& model) {
  const Value embedded = embed_gemma_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto attention = [&](const Scope& layer, Value input) {
    const Heads heads = rotate_heads(layer, project_heads(layer, input), rotary);
    Attend how = usual_attend(layer, heads.sizes, {.size = 4096, .period = kGemma2Period});
    how.scale = score_scale(layer, scaling_width(layer, heads.sizes, /*layers_of_27b=*/46));
    how.soft_cap = static_cast<float>(soft_cap(layer, "attn_logit_softcapping", 50));
    return attend(layer, heads, how);
  };
  return decode(model, embedded, gemma_decoder(model, attention, /*usual_cap=*/30));
}

Value describe_gemma3(const Scope& model) {
  const Value embedded = embed_gemma_tokens(model);
  return decode(model, embedded, gemma3_decoder(model));
}

// llama.cpp reads these families' pattern only if it is a period.
void map_windows(const Conversion& text, int stated_period, int usual_period) {
  const std::vector<bool> slides = window_layers(text, stated_period);
  const auto has_period = [&](int period) {
    return slides == periodic_layers(static_cast<int>(slides.size()), period);
  };
  const bool none = has_period(1) || text.config().is_null("sliding_window");
  text.set_count("attention.sliding_window", none ? 0 : text.config().count_or("sliding_window", 4096, kMaxContext));
  if (none || has_period(usual_period)) return;
  const auto period = static_cast<int>(std::find(slides.begin(), slides.end(), false) - slides.begin()) + 1;
  if (has_period(period)) return text.set_count("attention.sliding_window_pattern", period);
  text.set("attention.sliding_window_pattern", slides);
}

void map_score_scale(const Conversion& text) {
  text.set_number("attention.scale", 1 / std::sqrt(text.config().positive_or("query_pre_attn_scalar", 256)));
}

void refuse_bidirectional(const Settings& config) {
  if (config.flag_or("use_bidirectional_attention", false)) config.fail_unsupported("use_bidirectional_attention");
}

void map_gemma2(const Conversion& model) {
  refuse_bidirectional(model.config());
  map_decoder_keys(model, gemma_defaults(/*context=*/8192));
  map_rope(model);
  map_windows(model, kGemma2Period, kGemma2Period);
  map_score_scale(model);
  map_logit_cap(model, "attn_logit_softcapping", 50);
  map_logit_cap(model, "final_logit_softcapping", 30);
  for (const Conversion& layer : map_gemma_tensors(model, is_tied(model, true), plus(1))) map_attention(layer);
}

void map_causal_gemma3(const Conversion& model) {
  refuse_bidirectional(text_part(model).config());
  map_gemma3(model);
}

}  // namespace

Value embed_gemma_tokens(const Scope& model) { return embed_tokens(model, std::sqrt(model.count("embedding_length"))); }

Decoder gemma_decoder(const Scope& model, Block attention, double usual_cap) {
  const auto geglu = [](const Scope& layer, Value input) {
    return gated_feed_forward(layer, input, Activation::kGeluTanh);
  };
  return {.mixer = std::move(attention),
          .feed_forward = geglu,
          .mixer_post_norm = "post_attention_norm",
          .feed_forward_post_norm = "post_ffw_norm",
          .logits = {.soft_cap = soft_cap(model, "final_logit_softcapping", usual_cap)}};
}

GemmaRotaries::GemmaRotaries(const Scope& model, int window_head_width)
    : full_(add_rotary(model, Rope::Pairing::kHalves, rope_settings(model, {.base = 1e6}))),
      window_(add_rotary(model, Rope::Pairing::kHalves, window_rope_settings(model, {window_head_width}))) {}

Decoder gemma3_decoder(const Scope& model, Track::Life life) {
  const auto attention = [life, rotaries = GemmaRotaries(model)](const Scope& layer, Value input) {
    const Heads heads = normalise_heads(layer, project_heads(layer, input));
    Attend how =
        life == Track::Life::kSequence
            ? usual_attend(layer, heads.sizes, {.period = kGemma3Period})
            : Attend{.window = layer_window(layer, {.period = kGemma3Period, .kind = Window::Kind::kSymmetric})};
    how.scale = score_scale(layer, scaling_width(layer, heads.sizes, /*layers_of_27b=*/62));
    return attend(layer, rotate_heads(layer, heads, rotaries.of(how.window)), how, life);
  };
  return gemma_decoder(model, attention);
}

DecoderDefaults gemma_defaults(int context) {
  return {.layers = 26,
          .width = 2304,
          .feed_forward = 9216,
          .heads = 8,
          .key_heads = 4,
          .head_width = 256,
          .context = context,
          .activation = "gelu_pytorch_tanh",
          .activation_key = "hidden_activation"};
}

void map_logit_cap(const Conversion& text, std::string_view key, double usual) {
  const double cap = text.config().is_null(key) ? 0 : text.config().number_or(key, usual);
  if (cap > 0 || usual > 0) text.set_number(key, cap);
}

std::vector<Conversion> map_gemma_tensors(const Conversion& text, bool tied, const Transform& norm) {
  map_decoder_ends(text, {.tied = tied, .norm = norm});
  std::vector<Conversion> layers = text.layers("layers");
  for (const Conversion& layer : layers) {
    layer.map({{"input_layernorm", "attn_norm", norm},
               {"post_attention_layernorm", "post_attention_norm", norm},
               {"pre_feedforward_layernorm", "ffn_norm", norm},
               {"post_feedforward_layernorm", "post_ffw_norm", norm},
               {"mlp.gate_proj", "ffn_gate"},
               {"mlp.up_proj", "ffn_up"},
               {"mlp.down_proj", "ffn_down"}});
  }
  return layers;
}

void map_gemma3(const Conversion& model) {
  const Conversion text = text_part(model);
  map_decoder_keys(text, gemma_defaults(/*context=*/131072));
  map_rope(text, {.theta = 1e6, .layer_type = "full_attention"});
  map_window_rope(text, "rope_local_base_freq", /*usual_theta=*/1e4);
  map_windows(text, text.config().count_or("sliding_window_pattern", kGemma3Period), kGemma3Period);
  map_score_scale(text);
  map_logit_cap(text, "final_logit_softcapping", 0);
  for (const Conversion& layer : map_gemma_tensors(text, is_tied(model, true), plus(1))) {
    map_attention(layer);
    layer.map({{"self_attn.q_norm", "attn_q_norm", plus(1)}, {"self_attn.k_norm", "attn_k_norm", plus(1)}});
  }
}

Family gemma2_family() { return {"gemma2", describe_gemma2, {{"gemma2", map_gemma2}}}; }

Family gemma3_family() {
  return {"gemma3", describe_gemma3, {{"gemma3_text", map_causal_gemma3}, {"gemma3", map_causal_gemma3}}};
}

}  // namespace khipu
