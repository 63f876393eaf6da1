// SmolLM3 is Llama without RoPE in every fourth layer.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr std::string_view kPattern = "attention.rope_pattern";
constexpr int kPeriod = 4;

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kAdjacent);
  const auto attention = [&](const Scope& layer, Value input) {
    const bool turns = layer.has(kPattern) ? layer.layer_flag(kPattern) : (layer.index() + 1) % kPeriod != 0;
    const Heads heads = project_heads(layer, input);
    return attend(layer, turns ? rotate_heads(layer, heads, rotary) : heads);
  };
  return decode(model, embedded, {.mixer = attention});
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  map_decoder_keys(model, {.layers = 36, .width = 2048, .heads = 16, .key_heads = 4, .context = 32768});
  map_rope(model, {.theta = 2e6});
  // Despite its name, no_rope_layers has a 1 for each layer that turns.
  std::vector<bool> turns =
      config.has("no_rope_layers")
          ? marked_layers(model, "no_rope_layers")
          : periodic_layers(model.written().count("block_count"), config.count_or("no_rope_layer_interval", kPeriod));
  model.set(kPattern, turns);
  if (config.has("layer_types")) {
    map_window(model, /*usual=*/0);
  } else if (config.flag_or("use_sliding_window", false) && config.has("sliding_window")) {
    turns.flip();
    model.set_count("attention.sliding_window", config.count("sliding_window", kMaxContext));
    model.set("attention.sliding_window_pattern", turns);
  }
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent, .tied = is_tied(model, true)});
}

}  // namespace

Family smollm3_family() { return {"smollm3", describe, {{"smollm3", map}}}; }

}  // namespace khipu
