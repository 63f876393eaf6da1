#include "cli/sampling_flags.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "cli/escapes.h"
#include "engine/sampling_ranges.h"

namespace khipu {
namespace {

using Options = SamplingOptions;

LogitBias parse_bias(std::string_view text) {
  const size_t sign = text.find_first_of("+-");
  if (sign == 0 || sign == std::string_view::npos) fail("expected ID+BIAS or ID-BIAS, found \"{}\"", text);
  const std::string_view amount = text.substr(sign + 1);
  const float size = amount == "inf" ? INFINITY : parse_as<float>(amount);
  return {parse_as<Token>(text.substr(0, sign)), text[sign] == '-' ? -size : size};
}

void set_seed(Options& options, const std::string& text) {
  // llama.cpp keeps a seed in 32 bits, and reads all ones as "random".
  const auto seed = static_cast<uint32_t>(parse_as<int64_t>(text));
  options.seed = seed == UINT32_MAX ? std::nullopt : std::optional(seed);
}

}  // namespace

void SamplingFlags::add(Flags& flags, const Flag& flag, const Change& change) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of what a std::function owns
  flags.add_setter(flag, [this, change](const std::string& value) {
    Options trial;  // so that a bad value is reported before the model is loaded
    change(trial, value);
    changes_.emplace_back([change, value](Options& options) { change(options, value); });
  });
}

template <class T>
void SamplingFlags::add_number(Flags& flags, Flag flag, T Options::*field) {
  flag.shown_default = show_value(Options().*field);
  add(flags, flag, [field](Options& options, const std::string& text) {
    const auto& range = sampling_number(field);
    parse_value(text, options.*field);
    if (options.*field < range.lowest) fail("expected at least {}, found {}", range.lowest, text);
    if (options.*field > range.highest) fail("expected at most {}, found {}", range.highest, text);
  });
}

void SamplingFlags::add_to(Flags& flags) {
  flags.group("Sampling (a model's file may set other defaults)");
  add(flags, {"-s,--seed", "N", "seed of the random draws; -1 picks one", "", "-1"}, set_seed);
  add_number(flags, {"--temp,--temperature", "X", "temperature; 0 takes the likeliest token"}, &Options::temperature);
  add_number(flags, {"--top-k", "N", "keep the N likeliest tokens; 0 keeps all", "LLAMA_ARG_TOP_K"}, &Options::top_k);
  add_number(flags, {"--top-p", "X", "keep the likeliest tokens up to this total; 1 keeps all"}, &Options::top_p);
  add_number(flags, {"--min-p", "X", "keep tokens at least X times as likely as the best"}, &Options::min_p);
  add_number(flags, {"--typical,--typical-p", "X", "keep typical tokens up to this total; 1 keeps all"},
             &Options::typical_p);
  add_number(flags, {"--top-nsigma,--top-n-sigma", "X", "keep logits within X deviations of the best; -1 keeps all"},
             &Options::top_n_sigma);
  add_number(flags, {"--xtc-probability", "X", "chance of dropping the top choices"}, &Options::xtc_probability);
  add_number(flags, {"--xtc-threshold", "X", "probability that makes a token a top choice"}, &Options::xtc_threshold);
  add_number(flags, {"--dynatemp-range", "X", "let the entropy move the temperature by up to X"},
             &Options::dynatemp_range);
  add_number(flags, {"--dynatemp-exp", "X", "exponent on that entropy"}, &Options::dynatemp_exponent);
  add_number(flags, {"--mirostat", "N", "use Mirostat 1 or 2, with only the temperature"}, &Options::mirostat);
  add_number(flags, {"--mirostat-ent", "X", "Mirostat's target surprise, in bits"}, &Options::mirostat_tau);
  add_number(flags, {"--mirostat-lr", "X", "Mirostat's learning rate"}, &Options::mirostat_eta);
  add_repetition_flags(flags);
  add(flags, {"-l,--logit-bias", "ID+X", "add to a token's logit; ID-inf bans it. May be repeated"},
      [](Options& options, const std::string& text) { options.logit_bias.push_back(parse_bias(text)); });
  add(flags, {"--ignore-eos", "", "ban the tokens that end a reply"},
      [](Options& options, const std::string& text) { parse_value(text, options.ignore_eos); });
  add(flags,
      {"--samplers", "NAMES", "the stages, in order", "",
       "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature"},
      [](Options& options, const std::string& text) { options.stages = parse_stage_names(text); });
  add(flags, {"--sampling-seq,--sampler-seq", "LETTERS", "the same, with a letter for each", "", "edskypmxt"},
      [](Options& options, const std::string& text) { options.stages = parse_stage_letters(text); });
}

void SamplingFlags::add_repetition_flags(Flags& flags) {
  add_number(flags, {"--repeat-last-n", "N", "tokens that the penalties look back; -1 for all"},
             &Options::repeat_last_n);
  add_number(flags, {"--repeat-penalty", "X", "divides the logit of a token seen before"}, &Options::repeat_penalty);
  add_number(flags, {"--presence-penalty", "X", "taken from its logit once"}, &Options::presence_penalty);
  add_number(flags, {"--frequency-penalty", "X", "taken from its logit for each time"}, &Options::frequency_penalty);
  add_number(flags, {"--dry-multiplier", "X", "penalty for extending a repeated passage"}, &Options::dry_multiplier);
  add_number(flags, {"--dry-base", "X", "its growth with each further token"}, &Options::dry_base);
  add_number(flags, {"--dry-allowed-length", "N", "length of repeat at which it starts"}, &Options::dry_allowed_length);
  add_number(flags, {"--dry-penalty-last-n", "N", "tokens that it looks back; -1 for all"},
             &Options::dry_penalty_last_n);
  const auto breakers = std::make_shared<std::vector<std::string>>();
  flags.add_setter(
      {"--dry-sequence-breaker", "TEXT", "text that ends a repeat, or none. May be repeated", "", R"(\n : " *)"},
      [this, breakers](const std::string& text) {
        if (text == "none") {
          breakers->clear();
        } else {
          breakers->push_back(resolve_escapes(text));
        }
        changes_.emplace_back([breakers](Options& options) { options.dry_sequence_breakers = *breakers; });
      });
}

SamplingOptions SamplingFlags::applied_to(SamplingOptions defaults) const {
  for (const auto& change : changes_) change(defaults);
  return defaults;
}

}  // namespace khipu
