// Ministral 3, and the text part of Mistral Small 3: Llama, with queries that grow slowly with their position.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/families/llama.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kAdjacent);
  const int period = model.count_or_zero("rope.scaling.original_context_length", kMaxContext);
  const ScaleByPosition temperature{static_cast<float>(model.number_or("attention.temperature_scale", 0)),
                                    period > 0 ? period : model.trained_context_length()};
  const auto attention = [&](const Scope& layer, Value input) {
    Heads heads = rotate_heads(layer, project_heads(layer, input), rotary);
    if (temperature.beta != 0) heads.queries = layer.add(temperature, {heads.queries});
    return attend(layer, heads);
  };
  return decode(model, embedded, {.mixer = attention});
}

void map_ministral3_keys(const Conversion& model) {
  const Settings& config = model.config();
  map_decoder_keys(
      model,
      {.layers = 34, .feed_forward = 14336, .key_heads = 8, .head_width = 128, .context = 262144, .epsilon = 1e-5});
  map_window(model, /*usual=*/0);
  map_rope(model);
  if (config.has("rope_parameters") || config.has("rope_scaling")) {
    const Settings rope = rope_section(config);
    model.set_number("attention.temperature_scale", rope.number_or("llama_4_scaling_beta", 0));
    model.set_count("rope.scaling.original_context_length",
                    rope.count_or("original_max_position_embeddings",
                                  model.written().count("context_length", kMaxContext), kMaxContext));
    return;
  }
  // Here transformers' default is a whole set of YaRN settings.
  model.set("rope.scaling.type", "yarn");
  model.set_number("rope.freq_base", 1e6);
  model.set_number("rope.scaling.factor", 16);
  model.set_count("rope.scaling.original_context_length", 16384);
  model.set_number("rope.scaling.yarn_log_multiplier", 1);
  model.set_number("attention.temperature_scale", 0.1);
}

void map_ministral3(const Conversion& model) {
  map_ministral3_keys(model);
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent});
}

void map_text_part(const Conversion& model) {
  const Conversion text = model.with_config("text_config");
  const std::string type = text.config().text_or("model_type", "mistral");
  if (type != "mistral" && type != "ministral3") text.config().fail_unsupported("model_type");
  (type == "mistral" ? map_mistral_keys : map_ministral3_keys)(text);
  model.drop_prefix("model.");
  model.drop_prefix("language_model.");
  model.ignore("vision_tower.");
  model.ignore("multi_modal_projector.");
  map_decoder_tensors(
      text, {.pairing = Rope::Pairing::kAdjacent, .tied = model.config().flag_or("tie_word_embeddings", true)});
}

}  // namespace

Family mistral3_family() {
  return {"mistral3", describe, {{"ministral3", map_ministral3}, {"mistral3", map_text_part}}};
}

}  // namespace khipu
