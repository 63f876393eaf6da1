// Llama 4's text model. Three layers in four see only their own chunk, with RoPE. The fourth sees everything without
// it, and its queries grow with their position. A sigmoid weighs the input of one expert, beside a shared one.
#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr WindowRule kChunks{.size = 8192, .period = 4, .kind = Window::Kind::kChunked};
constexpr double kTemperatureScale = 0.1;
constexpr int kTemperatureLength = 8192;

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  // llama.cpp's converter does not record it. Of the published models only Maverick has none.
  const bool has_head_norms = model.flag_or("attention.qk_norm", model.count_or_zero("expert_count") != 128);
  // The norms follow RoPE in the reference. They have no weights, so they may come first if RoPE keeps lengths, and
  // then stored keys can be shifted.
  RopeSettings rope = rope_settings(model, {.base = 500000});
  if (has_head_norms) rope.magnitude = 1;
  const Rotary rotary = add_rotary(model, Rope::Pairing::kAdjacent, rope);
  const ScaleByPosition temperature{
      .beta = static_cast<float>(model.number_or("attention.temperature_scale", kTemperatureScale)),
      .period = model.count_or("attention.temperature_length", kTemperatureLength, kMaxContext),
      .offset = 1};

  const auto attention = [&](const Scope& layer, Value input) {
    Heads heads = project_heads(layer, input);
    if (is_rotary_layer(layer, kChunks)) {
      if (has_head_norms) {
        heads.queries = normalise_runs(layer, heads.queries, heads.sizes.key_width);
        heads.keys = normalise_runs(layer, heads.keys, heads.sizes.key_width);
      }
      heads = rotate_heads(layer, heads, rotary);
    } else {
      heads.queries = layer.add(temperature, {heads.queries});
    }
    return attend(layer, heads, usual_attend(layer, heads.sizes, kChunks));
  };
  const Mixture mixture{.scores = Routing::Scores::kSigmoid, .renormalise = false, .weighs_input = true};
  return decode(model, embedded, {.mixer = attention, .feed_forward = dense_or_experts(mixture)});
}

void map_attention_keys(const Conversion& model) {
  const Settings& config = model.config();
  const int layers = model.written().count("block_count");
  // Despite its name, no_rope_layers has a 1 for each layer that has RoPE.
  const std::vector<bool> rotary = config.has("no_rope_layers")
                                       ? marked_layers(model, "no_rope_layers")
                                       : periodic_layers(layers, config.count_or("no_rope_layer_interval", 4));
  const std::vector<bool> chunked =
      config.has("layer_types") ? window_layers(model, 0, /*full_first=*/false, "chunked_attention") : rotary;
  const bool has_chunks = !config.is_null("attention_chunk_size") && chunked != std::vector<bool>(layers, false);
  model.set("attention.rope_pattern", rotary);
  model.set("attention.sliding_window_pattern", chunked);
  model.set_count("attention.sliding_window",
                  has_chunks ? config.count_or("attention_chunk_size", kChunks.size, kMaxContext) : 0);
  model.set("attention.qk_norm", config.flag_or("use_qk_norm", true));
  model.set_count("attention.temperature_length", config.count_or("floor_scale", kTemperatureLength, kMaxContext));
  model.set_number("attention.temperature_scale", config.truth_or("attn_temperature_tuning", true)
                                                      ? config.number_or("attn_scale", kTemperatureScale)
                                                      : 0);
}

void map(const Conversion& whole) {
  const Conversion model = text_part(whole);
  const Settings& config = model.config();
  const auto maybe_zero = [&](const char* key, int usual) {
    return config.has(key) ? config.count_or_zero(key) : usual;
  };
  map_decoder_keys(model, {.layers = 48,
                           .width = 5120,
                           .feed_forward = 16384,
                           .heads = 40,
                           .key_heads = 8,
                           .head_width = 128,
                           .context = 131072,
                           .epsilon = 1e-5,
                           .feed_forward_key = "intermediate_size_mlp"});
  if (maybe_zero("num_local_experts", 16) > 0) map_expert_keys(model, /*usual_count=*/16, /*usual_used=*/1);
  model.set_count("expert_feed_forward_length", maybe_zero("intermediate_size", 8192));
  model.set_count("interleave_moe_layer_step", maybe_zero("interleave_moe_layer_step", 1));
  map_attention_keys(model);
  map_rope(model, {.theta = 500000});
  // Queries and keys are not reordered: these checkpoints already pair neighbouring channels.
  map_decoder_tensors(
      model, {.feed_forward = [](const Conversion& layer, int /*index*/) { map_feed_forward(layer, "feed_forward"); }});
}

}  // namespace

Family llama4_family() { return {"llama4", describe, {{"llama4", map}, {"llama4_text", map}}}; }

}  // namespace khipu
