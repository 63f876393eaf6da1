#include "engine/sampler_stages.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

float highest_logit(Candidates& candidates) {
  float highest = -FLT_MAX;
  for (const Candidate& candidate : candidates.list()) highest = std::max(highest, candidate.logit);
  return highest;
}

void keep_within(Candidates& candidates, double distance_from_best) {
  const double lowest = highest_logit(candidates) - std::max(distance_from_best, 0.0);
  std::erase_if(candidates.list(), [lowest](const Candidate& candidate) { return candidate.logit < lowest; });
}

double entropy(Candidates& candidates) {
  candidates.normalise();
  double nats = 0;
  for (const Candidate& candidate : candidates.list()) {
    if (candidate.probability > 0) nats -= candidate.probability * std::log(candidate.probability);
  }
  return nats;
}

// How many from the front it takes for their probabilities to reach `mass`.
size_t count_for_mass(const std::vector<Candidate>& list, double mass) {
  size_t count = 0;
  for (double sum = 0; count < list.size() && (count == 0 || sum < mass); ++count) sum += list[count].probability;
  return count;
}

size_t count_at_least(Candidates& candidates, double probability) {
  candidates.normalise();
  return std::count_if(candidates.list().begin(), candidates.list().end(),
                       [probability](const Candidate& candidate) { return candidate.probability >= probability; });
}

}  // namespace

void keep_top_n_sigma(Candidates& candidates, float sigmas) {
  if (sigmas <= 0 || candidates.list().empty()) return;
  const auto count = static_cast<double>(candidates.list().size());
  double mean = 0;
  for (const Candidate& candidate : candidates.list()) mean += candidate.logit;
  mean /= count;
  double squares = 0;
  for (const Candidate& candidate : candidates.list()) squares += (candidate.logit - mean) * (candidate.logit - mean);
  keep_within(candidates, sigmas * std::sqrt(squares / count));
}

void keep_typical(Candidates& candidates, float mass) {
  if (mass >= 1) return;
  const double expected = entropy(candidates);
  std::vector<std::pair<double, size_t>> ranking;
  const std::vector<Candidate> list = candidates.list();
  ranking.reserve(list.size());
  for (const Candidate& candidate : list) {
    ranking.emplace_back(std::abs(-std::log(candidate.probability) - expected), ranking.size());
  }
  std::sort(ranking.begin(), ranking.end());
  for (size_t rank = 0; rank < list.size(); ++rank) candidates.list()[rank] = list[ranking[rank].second];
  candidates.list().resize(count_for_mass(candidates.list(), std::nextafter(double{mass}, 1.0)));
}

void keep_top_p(Candidates& candidates, float mass) {
  if (mass >= 1) return;
  candidates.normalise();
  // The mass usually lies in a few tokens, so a whole vocabulary is seldom sorted.
  for (size_t sorted = 256;; sorted *= 16) {
    candidates.sort_best(sorted);
    const size_t count = count_for_mass(candidates.list(), mass);
    if (count <= sorted) return candidates.list().resize(count);
  }
}

void keep_min_p(Candidates& candidates, float share) {
  if (share > 0) keep_within(candidates, -std::log(double{share}));
}

void exclude_top_choices(Candidates& candidates, float threshold) {
  candidates.sort();
  const size_t likely = count_at_least(candidates, threshold);
  if (likely > 1) candidates.list().erase(candidates.list().begin(), candidates.list().begin() + likely - 1);
}

void keep_for_infill(Candidates& candidates, const Tokenizer& tokenizer) {
  constexpr double kLikely = 0.2;
  constexpr size_t kMostCompared = 256;  // each is compared with each
  candidates.keep_best(kMostCompared);
  candidates.normalise();
  std::vector<Candidate>& list = candidates.list();
  const auto ends = [&](const Candidate& candidate) { return tokenizer.ends_generation(candidate.token); };
  double ending = 0;
  for (const Candidate& candidate : list) ending += ends(candidate) ? candidate.probability : 0;
  if (3 * ending * static_cast<double>(list.size()) > 1 - ending) {
    std::erase_if(list, std::not_fn(ends));
    return;
  }
  for (Candidate& shorter : list) {
    const std::string_view start = tokenizer.piece(shorter.token);
    for (Candidate& longer : list) {
      if (start.empty() || shorter.probability == 0) break;
      if (&longer == &shorter || !tokenizer.piece(longer.token).starts_with(start)) continue;
      const double sum = shorter.probability + longer.probability;
      const bool longer_wins = longer.probability > shorter.probability;
      shorter.probability = longer_wins ? 0 : sum;
      longer.probability = longer_wins ? sum : 0;
    }
  }
  const auto is_likely_text = [&](const Candidate& one) { return one.probability >= kLikely && !ends(one); };
  if (std::ranges::any_of(list, is_likely_text)) {
    std::erase_if(list, [&](const Candidate& candidate) { return !is_likely_text(candidate) && !ends(candidate); });
  } else if (const std::optional<Token> end = tokenizer.eos()) {
    list = {{*end, 0, 1}};
  }
}

void apply_temperature(Candidates& candidates, float temperature) {
  if (!(temperature > 0)) return candidates.keep_best(1);
  // A tiny temperature must not overflow the best logits into a tie, so they are moved to zero first.
  const double highest = highest_logit(candidates);
  const double shift = std::abs(highest / temperature) > 1e6 ? highest : 0;
  for (Candidate& candidate : candidates.list()) {
    candidate.logit = static_cast<float>(std::max<double>((candidate.logit - shift) / temperature, -FLT_MAX));
  }
}

float dynamic_temperature(Candidates& candidates, float middle, float range, float exponent) {
  if (range <= 0 || candidates.list().size() < 2) return middle;
  candidates.sort();
  const double lowest = std::max(0.0F, middle - range);
  const double uncertainty = entropy(candidates) / std::log(static_cast<double>(candidates.list().size()));
  return static_cast<float>(lowest + (middle + range - lowest) * std::pow(uncertainty, exponent));
}

void keep_by_zipf_law(Candidates& candidates, double bits, size_t vocabulary_size) {
  constexpr size_t kFitted = 100;
  candidates.sort_best(kFitted);
  const std::vector<Candidate>& list = candidates.list();
  double products = 0;
  double squares = 0;
  for (size_t rank = 1; rank < std::min(kFitted, list.size()); ++rank) {
    const double step = std::log(static_cast<double>(rank + 1) / static_cast<double>(rank));
    products += step * (double{list[rank - 1].logit} - list[rank].logit);
    squares += step * step;
  }
  const double exponent = products / squares;
  const auto size = static_cast<double>(vocabulary_size);
  const double count = std::pow((exponent - 1) * std::exp2(bits) / (1 - std::pow(size, 1 - exponent)), 1 / exponent);
  candidates.keep_best(count >= 1 ? static_cast<size_t>(std::min(count, size)) : 1);
}

void keep_by_surprise(Candidates& candidates, double bits) {
  candidates.keep_best(std::max<size_t>(1, count_at_least(candidates, std::exp2(-bits))));
}

}  // namespace khipu
