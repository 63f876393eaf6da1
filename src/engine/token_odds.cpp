#include "engine/token_odds.h"

#include <algorithm>
#include <cmath>

namespace khipu {

TokenOdds model_odds(std::span<const float> logits, Token chosen, int count) {
  Candidates candidates;
  candidates.reset(logits);
  candidates.keep_best(std::max(count, 1));
  const double highest = candidates.list().empty() ? 0 : candidates.list().front().logit;
  double sum = 0;
  for (const float logit : logits) sum += std::exp(static_cast<float>(logit - highest));
  const auto entry = [&, total = highest + std::log(sum)](Token token) {
    return TokenOdds::Entry{token, static_cast<float>(logits[token] - total)};
  };
  TokenOdds odds{entry(chosen)};
  for (const Candidate& candidate : candidates.list()) {
    if (std::ssize(odds.best) < count) odds.best.push_back(entry(candidate.token));
  }
  return odds;
}

TokenOdds sampled_odds(std::vector<Candidate> candidates, Token chosen, int count) {
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::probability);
  TokenOdds odds{{chosen, 0}};
  for (const Candidate& candidate : candidates) {
    const TokenOdds::Entry entry{candidate.token, static_cast<float>(std::log(candidate.probability))};
    if (candidate.token == chosen) odds.chosen = entry;
    if (std::ssize(odds.best) < count && candidate.probability > 0) odds.best.push_back(entry);
  }
  return odds;
}

}  // namespace khipu
