#include "engine/sampler.h"

#include <cmath>

#include "base/error.h"
#include "engine/sampler_stages.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

// In [0, 1), from two outputs as libstdc++ makes it. The standard leaves that open, so it is written out.
double uniform(std::mt19937& random) {
  const auto low = static_cast<double>(random());
  return (low + static_cast<double>(random()) * 0x1p32) * 0x1p-64;
}

}  // namespace

std::map<Token, float> all_biases(const SamplingOptions& options, const Tokenizer& tokenizer) {
  std::map<Token, float> biases;
  for (const auto& [token, bias] : options.logit_bias) {
    if (token < 0 || token >= tokenizer.size()) {
      fail("a logit bias names token {}, and the vocabulary has {} tokens", token, tokenizer.size());
    }
    biases[token] += bias;
  }
  if (options.ignore_eos) {
    for (const Token token : tokenizer.end_of_generation()) biases[token] = -INFINITY;
  }
  return biases;
}

thread_local Candidates Sampler::candidates_;

Sampler::Sampler(SamplingOptions options, const Tokenizer& tokenizer)
    : options_(std::move(options)),
      tokenizer_(&tokenizer),
      vocabulary_size_(tokenizer.size()),
      biases_(all_biases(options_, tokenizer)),
      dry_(options_, tokenizer),
      random_(options_.seed ? *options_.seed : std::random_device()()),
      xtc_random_(random_),
      mirostat_bits_(2.0 * options_.mirostat_tau) {}

std::optional<Token> Sampler::sample(std::span<const float> logits, std::span<const Token> history) {
  // An output matrix may be padded with rows that are no tokens.
  candidates_.reset(logits.first(std::min(logits.size(), vocabulary_size_)));
  candidates_.adjust(biases_, std::plus<>());
  if (options_.mirostat != 0) {
    apply_temperature(candidates_, options_.temperature);
  } else {
    for (const SamplerStage stage : options_.stages) apply(stage, history);
  }
  if (candidates_.list().empty()) return std::nullopt;
  return options_.mirostat != 0 ? sample_with_mirostat() : draw().token;
}

void Sampler::apply(SamplerStage stage, std::span<const Token> history) {
  switch (stage) {
    case SamplerStage::kPenalties:
      return penalise_repeats(candidates_, history, options_);
    case SamplerStage::kDry:
      return dry_.apply(candidates_, history, options_);
    case SamplerStage::kTopNSigma:
      return keep_top_n_sigma(candidates_, options_.top_n_sigma);
    case SamplerStage::kTopK:
      if (options_.top_k > 0) candidates_.keep_best(options_.top_k);
      return;
    case SamplerStage::kTypical:
      return keep_typical(candidates_, options_.typical_p);
    case SamplerStage::kTopP:
      return keep_top_p(candidates_, options_.top_p);
    case SamplerStage::kMinP:
      return keep_min_p(candidates_, options_.min_p);
    case SamplerStage::kXtc:
      if (options_.xtc_probability > 0 && options_.xtc_threshold <= 0.5F && candidates_.list().size() > 1 &&
          static_cast<double>(xtc_random_()) * 0x1p-32 <= options_.xtc_probability) {
        exclude_top_choices(candidates_, options_.xtc_threshold);
      }
      return;
    case SamplerStage::kInfill:
      return keep_for_infill(candidates_, *tokenizer_);
    case SamplerStage::kTemperature:
      return apply_temperature(candidates_, dynamic_temperature(candidates_, options_.temperature,
                                                                options_.dynatemp_range, options_.dynatemp_exponent));
  }
}

const Candidate& Sampler::draw() {
  candidates_.normalise();
  double left = uniform(random_);
  for (const Candidate& candidate : candidates_.list()) {
    left -= candidate.probability;
    if (left < 0) return candidate;
  }
  return candidates_.list().front();  // the probabilities were rounded to a hair under 1
}

Token Sampler::sample_with_mirostat() {
  if (options_.mirostat == 1) {
    keep_by_zipf_law(candidates_, mirostat_bits_, vocabulary_size_);
  } else {
    keep_by_surprise(candidates_, mirostat_bits_);
  }
  // Here llama.cpp spends no random number on a lone candidate.
  candidates_.normalise();
  const Candidate& chosen = candidates_.list().size() == 1 ? candidates_.list().front() : draw();
  mirostat_bits_ -= options_.mirostat_eta * (-std::log2(chosen.probability) - options_.mirostat_tau);
  return chosen.token;
}

}  // namespace khipu
