// A sampler's handle: the engine's Sampler, with the text so far.
#include "engine/sampler.h"

#include <cmath>

#include "api/model.h"
#include "engine/sampling_ranges.h"

using namespace khipu;
using namespace khipu::api;

struct khipu_sampler {
  static constexpr const char* kName = "sampler";

  std::shared_ptr<const LoadedModel> loaded;
  SamplingOptions options;
  Sampler engine;
  std::vector<Token> history;
  mutable std::atomic<bool> busy = false;
};

namespace {

using Public = khipu_sampler_options;
using Inner = SamplingOptions;

// A number under its two names.
template <class T>
struct Number {
  T Public::*outside;
  T Inner::*inside;
};

constexpr Number<float> kReals[] = {{&Public::temperature, &Inner::temperature},
                                    {&Public::dynatemp_range, &Inner::dynatemp_range},
                                    {&Public::dynatemp_exponent, &Inner::dynatemp_exponent},
                                    {&Public::top_p, &Inner::top_p},
                                    {&Public::min_p, &Inner::min_p},
                                    {&Public::typical_p, &Inner::typical_p},
                                    {&Public::top_n_sigma, &Inner::top_n_sigma},
                                    {&Public::xtc_probability, &Inner::xtc_probability},
                                    {&Public::xtc_threshold, &Inner::xtc_threshold},
                                    {&Public::repeat_penalty, &Inner::repeat_penalty},
                                    {&Public::presence_penalty, &Inner::presence_penalty},
                                    {&Public::frequency_penalty, &Inner::frequency_penalty},
                                    {&Public::dry_multiplier, &Inner::dry_multiplier},
                                    {&Public::dry_base, &Inner::dry_base},
                                    {&Public::mirostat_tau, &Inner::mirostat_tau},
                                    {&Public::mirostat_eta, &Inner::mirostat_eta}};

constexpr Number<int32_t> kCounts[] = {{&Public::top_k, &Inner::top_k},
                                       {&Public::repeat_last_n, &Inner::repeat_last_n},
                                       {&Public::dry_allowed_length, &Inner::dry_allowed_length},
                                       {&Public::dry_penalty_last_n, &Inner::dry_penalty_last_n},
                                       {&Public::mirostat, &Inner::mirostat}};

template <class Visit>
void for_numbers(const Visit& visit) {
  for (const auto& number : kReals) visit(number);
  for (const auto& number : kCounts) visit(number);
}

Inner model_defaults(const LoadedModel& model) {
  return blaming(KHIPU_BAD_MODEL, [&] { return model_sampling_defaults(model.metadata()); });
}

Public numbers_of(const Inner& options) {
  Public numbers{.seed = KHIPU_RANDOM_SEED};
  for_numbers([&](const auto& number) { numbers.*number.outside = options.*number.inside; });
  return numbers;
}

void add_biases(const Public& given, Inner& options) {
  const std::span<const Token> tokens = array_of(given.biased_tokens, given.bias_count, "biased_tokens");
  for (size_t index = 0; const float bias : array_of(given.biases, given.bias_count, "biases")) {
    if (std::isnan(bias)) fail("item {} of `biases` is NaN", index);
    options.logit_bias.push_back({tokens[index++], bias});
  }
}

}  // namespace

Inner api::read_sampling(const LoadedModel& model, const Public* chosen) {
  Inner options = model_defaults(model);
  Public given = read_struct(chosen, "options", numbers_of(options));
  if (std::isfinite(given.top_p)) given.top_p = std::min(given.top_p, 1.0F);  // files advise more, which also keeps all
  for_numbers([&](const auto& number) {
    const auto& range = sampling_number(number.inside);
    check_range(given.*number.outside, range.lowest, range.highest, range.name);
    options.*number.inside = given.*number.outside;
  });
  if (given.seed != KHIPU_RANDOM_SEED) options.seed = given.seed;
  options.ignore_eos = given.ignore_eos;
  if (given.stages != nullptr) options.stages = parse_stage_names(given.stages);
  if (given.dry_breakers != nullptr || given.dry_breaker_count > 0) {
    options.dry_sequence_breakers = texts_of(given.dry_breakers, given.dry_breaker_count, "dry_breakers");
  }
  add_biases(given, options);
  return options;
}

khipu_status khipu_sampler_defaults(const khipu_model* model, khipu_sampler_options* options) {
  return guarded([&] { write_struct(numbers_of(model_defaults(loaded(model))), options, "options"); });
}

khipu_status khipu_sampler_create(const khipu_model* model, const khipu_sampler_options* options,
                                  khipu_sampler** sampler) {
  return guarded([&] {
    required(sampler, "sampler") = nullptr;
    const LoadedModel& source = loaded(model);
    const Inner chosen = read_sampling(source, options);
    *sampler = new khipu_sampler{model->loaded, chosen, Sampler(chosen, source.tokenizer())};
  });
}

khipu_status khipu_sampler_clone(const khipu_sampler* sampler, khipu_sampler** clone) {
  if (clone != nullptr) *clone = nullptr;
  return with_turn(sampler, [&](const khipu_sampler& self) {
    khipu_sampler*& result = required(clone, "clone");
    result = new khipu_sampler{self.loaded, self.options, self.engine, self.history};
  });
}

void khipu_sampler_free(khipu_sampler* sampler) { delete sampler; }

khipu_status khipu_sampler_accept(khipu_sampler* sampler, const khipu_token* tokens, size_t count) {
  return with_turn(sampler, [&](khipu_sampler& self) {
    const std::span<const Token> given = array_of(tokens, count, "tokens");
    check_tokens(given, self.loaded->tokenizer());
    self.history.insert(self.history.end(), given.begin(), given.end());
  });
}

khipu_status khipu_sampler_sample(khipu_sampler* sampler, const float* logits, size_t count, khipu_token* token) {
  return with_turn(sampler, [&](khipu_sampler& self) {
    khipu_token& result = required(token, "token");
    const std::span<const float> row = array_of(logits, count, "logits");
    const int known = self.loaded->tokenizer().size();
    if (std::ssize(row) < known) fail("the row has {} logits, and the vocabulary {} tokens", count, known);
    // Nothing may fail once a random number is spent.
    if (self.history.size() == self.history.capacity()) self.history.reserve(2 * self.history.size() + 1);
    const std::optional<Token> chosen = self.engine.sample(row, self.history);
    if (!chosen) fail_with(KHIPU_REFUSED, "every token is banned, or has a logit that is NaN or minus infinity");
    result = self.history.emplace_back(*chosen);
  });
}

khipu_status khipu_sampler_reset(khipu_sampler* sampler) {
  return with_turn(sampler, [](khipu_sampler& self) {
    self.engine = Sampler(self.options, self.loaded->tokenizer());
    self.history.clear();
  });
}
