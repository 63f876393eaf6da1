// A row of logits in, one token out: the logit bias, then the stages in order, then a draw.
#pragma once

#include <optional>
#include <random>
#include <span>

#include "engine/candidates.h"
#include "engine/repetition.h"
#include "engine/sampling_options.h"

namespace khipu {

// Summed for each token, with the bans of `ignore_eos`. Throws if a token is outside the vocabulary.
std::map<Token, float> all_biases(const SamplingOptions& options, const Tokenizer& tokenizer);

// One seed gives llama.cpp's random numbers, so equal logits give its tokens.
class Sampler {
 public:
  // The tokenizer must outlive it. Throws if a biased token is outside the vocabulary.
  Sampler(SamplingOptions options, const Tokenizer& tokenizer);

  // `history` is the prompt and the reply so far. Nothing if every token is banned or NaN.
  std::optional<Token> sample(std::span<const float> logits, std::span<const Token> history);
  const SamplingOptions& options() const { return options_; }
  // Those that this thread's last token was drawn from.
  static const std::vector<Candidate>& last_candidates() { return candidates_.list(); }

 private:
  void apply(SamplerStage stage, std::span<const Token> history);
  const Candidate& draw();
  Token sample_with_mirostat();

  SamplingOptions options_;
  const Tokenizer* tokenizer_;
  size_t vocabulary_size_;
  std::map<Token, float> biases_;
  DryPenalty dry_;
  std::mt19937 random_;
  std::mt19937 xtc_random_;
  double mirostat_bits_;  // the most surprise that is allowed; feedback steers it
  // As long as the vocabulary, so the samplers of one thread share it.
  static thread_local Candidates candidates_;
};

}  // namespace khipu
