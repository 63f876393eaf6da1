#include "models/conversion/rope_mapping.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/blocks/rope.h"

namespace khipu {
namespace {

struct RopeConfig {
  Settings settings;
  double theta = 0;
  int channels = 0;
  int original_context = 0;
  double stretch = 0;  // the whole context over the original
  bool round_ramp = true;
};

void map_yarn(const Conversion& model, const RopeConfig& rope) {
  const Settings& settings = rope.settings;
  if (settings.flag_or("truncate", true) != rope.round_ramp) settings.fail_unsupported("truncate");
  const double factor = settings.positive_or("factor", rope.stretch);
  model.set("rope.scaling.type", "yarn");
  model.set_number("rope.scaling.factor", factor);
  model.set_count("rope.scaling.original_context_length", rope.original_context);
  for (const std::string beta : {"beta_fast", "beta_slow"}) {
    if (settings.has(beta)) model.set_number("rope.scaling.yarn_" + beta, settings.number_or(beta, 0));
  }
  const double weight = settings.number_or("mscale", 0);
  const double all_channels = settings.number_or("mscale_all_dim", 0);
  if (settings.has("attention_factor")) {
    model.set_number("rope.scaling.yarn_attn_factor", settings.positive("attention_factor"));
  } else if (weight == 1 && all_channels > 0) {
    model.set_number("rope.scaling.yarn_log_multiplier", all_channels);
  } else if (weight > 0 && all_channels > 0) {
    model.set_number("rope.scaling.yarn_attn_factor",
                     yarn_magnitude(factor, weight) / yarn_magnitude(factor, all_channels));
  }
}

void map_longrope(const Conversion& model, const RopeConfig& rope) {
  const double factor = rope.settings.positive_or("factor", rope.stretch);
  const double magnitude = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(rope.original_context));
  model.set("rope.scaling.type", "longrope");
  model.set_count("rope.scaling.original_context_length", rope.original_context);
  model.set_number("rope.scaling.attn_factor", rope.settings.positive_or("attention_factor", magnitude));
  model.add("rope_factors_long.weight", vector_rows(rope.settings.array<float>("long_factor", rope.channels / 2)));
  model.add("rope_factors_short.weight", vector_rows(rope.settings.array<float>("short_factor", rope.channels / 2)));
}

// Llama 3 slows the pairs that turn fewer than `low` times in the original context, and spares those above `high`.
void map_llama3(const Conversion& model, const RopeConfig& rope) {
  const double factor = rope.settings.positive("factor");
  const double low = rope.settings.positive("low_freq_factor");
  const double high = rope.settings.positive("high_freq_factor");
  std::vector<float> divisors;
  for (const double frequency : plain_frequencies(rope.theta, rope.channels)) {
    const double turns = rope.original_context * frequency / (2 * std::numbers::pi);
    const double spared = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - spared) / factor + spared)));
  }
  model.add("rope_freqs.weight", vector_rows(std::move(divisors)));
}

double turning_share(const Conversion& model, const Settings& settings, const RopeDefaults& defaults,
                     bool may_be_partial) {
  constexpr std::string_view kShare = "partial_rotary_factor";
  const Settings& holder = settings.has(kShare) ? settings : model.config();
  const double share = holder.positive_or(kShare, defaults.share);
  if (share > 1 || (share < 1 && !may_be_partial)) holder.fail_unsupported(kShare);
  return share;
}

int rotated_channels(const Conversion& model, const Settings& settings, const RopeDefaults& defaults) {
  if (defaults.channels > 0) return defaults.channels;
  const double share = turning_share(model, settings, defaults, defaults.may_be_partial || defaults.share < 1);
  return static_cast<int>(model.written().count("attention.key_length") * share);
}

void map_linear(const Conversion& model, const Settings& settings) {
  model.set("rope.scaling.type", "linear");
  model.set_number("rope.scaling.factor", settings.positive("factor"));
}

// Pairs and frequencies are those of the whole head, but only a share of the pairs turn: the fastest.
void map_proportional(const Conversion& model, const RopeConfig& rope, const RopeDefaults& defaults) {
  const double share = turning_share(model, rope.settings, defaults, /*may_be_partial=*/true);
  std::vector<float> divisors(static_cast<size_t>(share * rope.channels / 2), 1);
  divisors.resize(rope.channels / 2, kStillPair);
  model.add("rope_freqs.weight", vector_rows(std::move(divisors)));
  if (rope.settings.has("factor")) map_linear(model, rope.settings);
}

}  // namespace

Settings rope_section(const Settings& config) {
  return config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

void map_rope(const Conversion& model, const RopeDefaults& defaults) {
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const Settings& config = model.config();
  const Settings all = rope_section(config);
  const bool by_type = !defaults.layer_type.empty() && all.has(defaults.layer_type);
  const Settings settings = by_type ? all.section(defaults.layer_type) : all;
  for (const char* per_layer : {"full_attention", "sliding_attention"}) {
    if (settings.has(per_layer))
      settings.fail_unsupported(per_layer, "Choose a model whose layers share RoPE settings");
  }
  const int context = model.written().count("context_length", kMaxContext);
  const int usual_original =
      defaults.original_context > 0 ? defaults.original_context : settings.count_or(kOriginal, context, kMaxContext);
  const char* type_key = settings.has("rope_type") ? "rope_type" : "type";
  const std::string type = settings.text_or(type_key, std::string(defaults.type));
  // rope_scaling is laid over a layer type's settings, whereas it replaces those of a whole model.
  const Settings of_type = config.section("rope_parameters." + std::string(defaults.layer_type));
  const double usual_theta = of_type.positive_or("rope_theta", config.positive_or("rope_theta", defaults.theta));
  RopeConfig rope{.settings = settings,
                  .theta = settings.positive_or("rope_theta", usual_theta),
                  .channels = type == "proportional" ? model.written().count("attention.key_length")
                                                     : rotated_channels(model, settings, defaults),
                  .original_context = config.count_or(kOriginal, usual_original, kMaxContext),
                  .round_ramp = defaults.round_ramp};
  rope.stretch = static_cast<double>(context) / rope.original_context;
  model.set_count("rope.dimension_count", rope.channels);
  model.set_number("rope.freq_base", rope.theta);

  if (type == "linear") {
    map_linear(model, settings);
  } else if (type == "proportional") {
    map_proportional(model, rope, defaults);
  } else if (type == "longrope" || type == "su" || (type == "yarn" && defaults.yarn_means_longrope)) {
    map_longrope(model, rope);
  } else if (type == "yarn") {
    map_yarn(model, rope);
  } else if (type == "llama3") {
    map_llama3(model, rope);
  } else if (type != "default" && type != "dynamic" && type != "mrope") {
    // Dynamic scaling only starts beyond the model's context, and text has one position on all of M-RoPE's axes.
    settings.fail_unsupported(type_key);
  }
}

void map_rope_sections(const Conversion& model, std::vector<int32_t> usual) {
  const Settings settings = rope_section(model.config());
  std::vector<int32_t> sections =
      settings.has("mrope_section") ? settings.array<int32_t>("mrope_section", 3) : std::move(usual);
  sections.resize(4);
  model.set("rope.dimension_sections", sections);
}

void map_window_rope(const Conversion& model, std::string_view old_key, double usual_theta) {
  const Settings& config = model.config();
  const Settings settings = config.section("rope_parameters.sliding_attention");
  if (settings.text_or("rope_type", "default") != "default") settings.fail_unsupported("rope_type");
  model.set_number("rope.freq_base_swa", settings.positive_or("rope_theta", config.positive_or(old_key, usual_theta)));
}

}  // namespace khipu
