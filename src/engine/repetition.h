// The two stages that look at the text so far.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/candidates.h"
#include "engine/sampling_options.h"

namespace khipu {

class Tokenizer;

// The repeat, frequency and presence penalties.
void penalise_repeats(Candidates& candidates, std::span<const Token> history, const SamplingOptions& options);

// "Don't repeat yourself": a token that would extend a repeat of `length` tokens loses
// multiplier * base ^ (length - allowed_length). A repeat cannot reach back past a sequence breaker.
class DryPenalty {
 public:
  DryPenalty(const SamplingOptions& options, const Tokenizer& tokenizer);

  void apply(Candidates& candidates, std::span<const Token> history, const SamplingOptions& options) const;

 private:
  void add_breaker(std::string_view text, const Tokenizer& tokenizer);
  size_t tokens_since_breaker(std::span<const Token> history) const;

  // From the token in which a breaker starts to the tokens that complete it, if any.
  std::multimap<Token, std::vector<Token>> breakers_;
};

}  // namespace khipu
