#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "models/blocks/attention.h"

namespace khipu {
namespace {

using Scaling = RopeOptions::Scaling;

Scaling stated_scaling(const Scope& model) {
  const std::string type = model.text_or("rope.scaling.type", "linear");
  if (type == "none") return Scaling::kNone;
  if (type == "yarn") return Scaling::kYarn;
  if (type != "linear" && type != "longrope") model.fail_unsupported("rope.scaling.type");
  return Scaling::kLinear;
}

double stated_factor(const Scope& model) {
  const double factor = model.number_or("rope.scaling.factor", model.number_or("rope.scale_linear", 0));
  return factor == 0 ? 1 : factor;
}

int turning_channels(const Scope& model, std::string_view key, const UsualRope& usual) {
  const int width = usual.head_width > 0 ? usual.head_width : head_width(model);
  const int channels = model.count_or(key, width, width);
  if (channels % 2 != 0) model.fail_damaged(key, "even, as channels turn in pairs");
  return channels;
}

// transformers switches LongRoPE's factors when a sequence outgrows the original context. That would make stored keys
// depend on what follows them, so the context length decides once.
std::vector<float> divisors(const Scope& model, int pairs, int original_context) {
  const auto read = [&](std::string_view name) {
    std::vector<float> values = model.weights(name, pairs);
    if (std::ranges::min(values) <= 0) {
      fail("{}: tensor {}.weight should be positive. Download or convert the model again", model.source(), name);
    }
    return values;
  };
  if (model.has_module("rope_freqs")) return read("rope_freqs");
  if (!model.has_module("rope_factors_long") && !model.has_module("rope_factors_short") &&
      model.text_or("rope.scaling.type", "") != "longrope") {
    return {};
  }
  const std::vector<float> long_factors = read("rope_factors_long");
  const std::vector<float> short_factors = read("rope_factors_short");
  return model.context_length() > original_context ? long_factors : short_factors;
}

// The file's yarn_attn_factor is transformers' attention_factor, which replaces the formula.
double stated_yarn_magnitude(const Scope& model, double factor) {
  const double all_channels = model.number_or("rope.scaling.yarn_log_multiplier", 0);
  return model.positive_or("rope.scaling.yarn_attn_factor",
                           yarn_magnitude(factor) / yarn_magnitude(factor, all_channels));
}

// The pair, as a real number, that turns `turns` times in the original context.
double pair_that_turns(const RopeSettings& settings, double turns) {
  return settings.channels * std::log(settings.original_context / (turns * 2 * std::numbers::pi)) /
         (2 * std::log(settings.base));
}

// transformers rounds each step to float, and far positions magnify the last bit of a frequency.
float positions_per_radian(double base, int pair, int channels) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(channels);
  return static_cast<float>(std::pow(static_cast<double>(static_cast<float>(base)), static_cast<double>(exponent)));
}

}  // namespace

double yarn_magnitude(double factor, double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); }

RopeSettings rope_settings(const Scope& model, const UsualRope& usual) {
  const RopeOptions& options = model.options().rope;
  RopeSettings settings;
  settings.channels = turning_channels(model, "rope.dimension_count", usual);
  settings.base = options.frequency_base > 0 ? options.frequency_base : model.positive_or("rope.freq_base", usual.base);

  const int stated_context = model.count_or_zero("rope.scaling.original_context_length", kMaxContext);
  settings.original_context = stated_context > 0 ? stated_context : model.trained_context_length();
  settings.divisors = divisors(model, settings.channels / 2, settings.original_context);
  if (options.yarn_original_context > 0) settings.original_context = options.yarn_original_context;

  const Scaling scaling = options.scaling ? *options.scaling : stated_scaling(model);
  if (scaling != Scaling::kNone) {
    settings.factor = options.frequency_scale > 0 ? 1.0 / options.frequency_scale : stated_factor(model);
    settings.extrapolation = scaling == Scaling::kYarn ? 1 : 0;
    if (options.yarn_extrapolation >= 0) settings.extrapolation = options.yarn_extrapolation;
  }
  const auto beta = [&](float flag, std::string_view key, double fallback) {
    const double stated = model.number_or(key, 0);
    return flag > 0 ? flag : stated > 0 ? stated : fallback;
  };
  settings.beta_fast = beta(options.yarn_beta_fast, "rope.scaling.yarn_beta_fast", settings.beta_fast);
  settings.beta_slow = beta(options.yarn_beta_slow, "rope.scaling.yarn_beta_slow", settings.beta_slow);

  settings.magnitude = model.positive_or("rope.scaling.attn_factor", 1);
  if (settings.extrapolation > 0) settings.magnitude *= stated_yarn_magnitude(model, settings.factor);
  if (options.yarn_attention_factor >= 0) settings.magnitude *= options.yarn_attention_factor;
  return settings;
}

RopeSettings window_rope_settings(const Scope& model, const UsualRope& usual) {
  const bool own_width = model.has("rope.dimension_count_swa") || model.has("attention.key_length_swa");
  return {.channels = turning_channels(model, own_width ? "rope.dimension_count_swa" : "rope.dimension_count", usual),
          .base = model.positive_or("rope.freq_base_swa", usual.base)};
}

std::vector<float> plain_frequencies(double base, int channels) {
  return rope_angles({.channels = channels, .base = base}).frequencies;
}

RopeAngles rope_angles(const RopeSettings& settings) {
  RopeAngles angles{std::vector<float>(settings.channels / 2), static_cast<float>(settings.magnitude)};
  const auto factor = static_cast<float>(settings.factor);
  for (int pair = 0; pair < settings.channels / 2; ++pair) {
    if (!settings.divisors.empty() && settings.divisors[pair] >= kStillPair) continue;
    float period = positions_per_radian(settings.base, pair, settings.channels);
    if (!settings.divisors.empty()) period *= settings.divisors[pair];
    if (settings.extrapolation == 0) {
      angles.frequencies[pair] = 1 / period / factor;
      continue;
    }
    const double fast = pair_that_turns(settings, settings.beta_fast);
    const double slow = pair_that_turns(settings, settings.beta_slow);
    const double low = std::max(settings.round_ramp ? std::floor(fast) : fast, 0.0);
    const double high = std::min(settings.round_ramp ? std::ceil(slow) : slow, settings.channels - 1.0);
    const auto ramp = static_cast<float>(std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0));
    const float spared = (1 - ramp) * static_cast<float>(settings.extrapolation);
    angles.frequencies[pair] = 1 / (factor * period) * (1 - spared) + 1 / period * spared;
  }
  return angles;
}

Rotary add_rotary(const Scope& model, Rope::Pairing pairing, const RopeSettings& settings) {
  RopeAngles angles = rope_angles(settings);
  // The bound keeps every angle finite at every position, and is false for a NaN.
  const auto sound = [](float value) { return std::abs(value) < 1e20F; };
  if (!sound(angles.magnitude) || !std::ranges::all_of(angles.frequencies, sound)) {
    fail("{}: the RoPE settings give no usable frequencies. Check the keys {}* and the --rope and --yarn flags",
         model.source(), model.whole("rope."));
  }
  return {model.add(std::move(angles)), pairing};
}

Value rotate(const Scope& layer, Value heads, int head_width, const Rotary& rotary) {
  return layer.add(Rope{head_width, rotary.pairing, rotary.first_channel}, {heads, rotary.angles});
}

}  // namespace khipu
