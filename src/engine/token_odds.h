// How likely a chosen token was, and its likeliest rivals.
#pragma once

#include <span>
#include <vector>

#include "engine/candidates.h"

namespace khipu {

struct TokenOdds {
  struct Entry {
    Token token = 0;
    float log_probability = 0;
  };
  Entry chosen;
  std::vector<Entry> best;  // the likeliest first
};

// As the model gives them, before any sampler.
TokenOdds model_odds(std::span<const float> logits, Token chosen, int count);
// Among those that the samplers left, whose probabilities are set.
TokenOdds sampled_odds(std::vector<Candidate> candidates, Token chosen, int count);

}  // namespace khipu
