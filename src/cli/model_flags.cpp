#include "cli/model_flags.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "models/model.h"

namespace khipu {
namespace {

std::string cache_type_names() {
  std::string names;
  for (const TensorType type : kCacheTypes) names += (names.empty() ? "" : ", ") + cache_type_name(type);
  return names;
}

void add_cache_type(Flags& flags, Flag flag, TensorType& target) {
  flag.shown_default = cache_type_name(target);
  flags.add_setter(flag, [&target](const std::string& name) { target = parse_cache_type(name); });
}

void add_rope_flags(Flags& flags, RopeOptions& rope) {
  const std::string own = "the model's";
  flags.add_setter(
      {"--rope-scaling", "none|linear|yarn", "how positions are stretched", "LLAMA_ARG_ROPE_SCALING_TYPE", own},
      [&rope](const std::string& name) {
        using enum RopeOptions::Scaling;
        rope.scaling = std::array{kNone, kLinear, kYarn}[parse_choice(name, {"none", "linear", "yarn"})];
      });
  flags.add_setter({"--rope-scale", "N", "stretch positions by N", "LLAMA_ARG_ROPE_SCALE", own},
                   [&rope](const std::string& text) {
                     rope.frequency_scale = 1 / parse_as<float>(text);
                     if (!std::isnormal(rope.frequency_scale) || rope.frequency_scale < 0) {
                       fail("expected a number above 0, found {}", text);
                     }
                   });
  flags.add({"--rope-freq-scale", "N", "stretch positions by 1/N", "LLAMA_ARG_ROPE_FREQ_SCALE", own},
            rope.frequency_scale, 0);
  flags.add({"--rope-freq-base", "N", "RoPE's base", "LLAMA_ARG_ROPE_FREQ_BASE", own}, rope.frequency_base, 0);
  flags.add({"--yarn-orig-ctx", "N", "YaRN: the context length before stretching", "LLAMA_ARG_YARN_ORIG_CTX", own},
            rope.yarn_original_context, 0);
  flags.add(
      {"--yarn-ext-factor", "N", "YaRN: the share of extrapolation, 0 for none", "LLAMA_ARG_YARN_EXT_FACTOR", own},
      rope.yarn_extrapolation, -1);
  flags.add({"--yarn-attn-factor", "N", "YaRN: a factor on queries and keys", "LLAMA_ARG_YARN_ATTN_FACTOR", own},
            rope.yarn_attention_factor, -1);
  flags.add(
      {"--yarn-beta-fast", "N", "YaRN: turns above which a pair is not stretched", "LLAMA_ARG_YARN_BETA_FAST", own},
      rope.yarn_beta_fast, -1);
  flags.add(
      {"--yarn-beta-slow", "N", "YaRN: turns below which a pair is fully stretched", "LLAMA_ARG_YARN_BETA_SLOW", own},
      rope.yarn_beta_slow, -1);
}

AdapterFile parse_scaled_adapter(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) fail("expected FILE:SCALE, found \"{}\"", text);
  const auto scale = parse_as<float>(text.substr(colon + 1));
  if (std::abs(scale) > AdapterFile::kMaxScale)
    fail("expected a scale within ±{}, found {}", AdapterFile::kMaxScale, scale);
  return {text.substr(0, colon), scale};
}

void add_adapter_flags(Flags& flags, std::vector<AdapterFile>& adapters) {
  flags.group("Adapters");
  flags.add_setter({"--lora", "FILE,...", "LoRA adapters in GGUF files. May be repeated"},
                   [&adapters](const std::string& paths) {
                     for (const std::string& path : split_list(paths)) adapters.push_back({path});
                   });
  flags.add_setter({"--lora-scaled", "FILE:SCALE,...", "the same, each applied SCALE times as strongly"},
                   [&adapters](const std::string& list) {
                     for (const std::string& item : split_list(list)) adapters.push_back(parse_scaled_adapter(item));
                   });
}

}  // namespace

std::string cache_type_name(TensorType type) {
  std::string name(traits(type).name);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

TensorType parse_cache_type(std::string_view name) {
  const std::optional<TensorType> type = parse_tensor_type(name);
  if (!type || std::ranges::count(kCacheTypes, *type) == 0) {
    fail("expected one of {}, found \"{}\"", cache_type_names(), name);
  }
  return *type;
}

void add_pooling_flag(Flags& flags, std::optional<Pooling>& pooling) {
  flags.add_setter({"--pooling", "none|mean|cls|last|rank", "what an input's hidden states become", "LLAMA_ARG_POOLING",
                    "the model's"},
                   [&pooling](const std::string& name) {
                     pooling = static_cast<Pooling>(parse_choice(name, {"none", "mean", "cls", "last", "rank"}));
                   });
}

void add_model_flags(Flags& flags, ModelOptions& options) {
  flags.group("Context");
  flags.add({"-c,--ctx-size", "N", "the most tokens in a sequence, 0 for the model's own", "LLAMA_ARG_CTX_SIZE"},
            options.context_length, 0);
  add_cache_type(
      flags, {"-ctk,--cache-type-k", "TYPE", "how keys are stored: " + cache_type_names(), "LLAMA_ARG_CACHE_TYPE_K"},
      options.key_type);
  add_cache_type(flags, {"-ctv,--cache-type-v", "TYPE", "how values are stored, as for keys", "LLAMA_ARG_CACHE_TYPE_V"},
                 options.value_type);
  add_rope_flags(flags, options.rope);
  flags.add({"--override-kv", "KEY=TYPE:VALUE,...", "replace metadata of the file. TYPE is int, float, bool or str"},
            options.overrides);
  add_adapter_flags(flags, options.adapters);
}

}  // namespace khipu
