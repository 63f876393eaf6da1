#include "engine/repetition.h"

#include <algorithm>
#include <cmath>

#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

constexpr size_t kMaxBreakerBytes = 40;
// Large enough to rule a token out, and finite, so that one remains when all repeat.
constexpr double kMaxDryPenalty = 1e30;

std::span<const Token> recent(std::span<const Token> history, int count) {
  return count < 0 ? history : history.last(std::min<size_t>(count, history.size()));
}

// For each distance d, how many tokens before the end equal those d places earlier: the Z function, read backwards.
std::vector<size_t> repeat_lengths(std::span<const Token> history) {
  const auto back = history.rbegin();
  std::vector<size_t> lengths(history.size());
  size_t furthest = 0;  // the distance whose match reaches furthest back
  for (size_t distance = 1; distance < history.size(); ++distance) {
    const size_t reach = furthest + lengths[furthest];
    size_t length = distance < reach ? std::min(reach - distance, lengths[distance - furthest]) : 0;
    while (distance + length < history.size() && back[length] == back[distance + length]) ++length;
    lengths[distance] = length;
    if (distance + length > reach) furthest = distance;
  }
  return lengths;
}

bool uses_dry(const SamplingOptions& options) { return options.dry_multiplier != 0 && options.dry_base >= 1; }

}  // namespace

void penalise_repeats(Candidates& candidates, std::span<const Token> history, const SamplingOptions& options) {
  if (options.repeat_penalty == 1 && options.frequency_penalty == 0 && options.presence_penalty == 0) return;
  std::map<Token, float> counts;
  for (const Token token : recent(history, options.repeat_last_n)) ++counts[token];
  candidates.adjust(counts, [&](float logit, float count) {
    const float scaled = logit > 0 ? logit / options.repeat_penalty : logit * options.repeat_penalty;
    return scaled - (count * options.frequency_penalty + options.presence_penalty);
  });
}

DryPenalty::DryPenalty(const SamplingOptions& options, const Tokenizer& tokenizer) {
  if (!uses_dry(options)) return;
  for (const std::string_view text : options.dry_sequence_breakers) {
    if (!text.empty()) add_breaker(text.substr(0, kMaxBreakerBytes), tokenizer);
  }
}

void DryPenalty::add_breaker(std::string_view text, const Tokenizer& tokenizer) {
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.piece(token, /*special=*/true).find(text) != std::string_view::npos) breakers_.insert({token, {}});
  }
  for (size_t cut = 1; cut < text.size(); ++cut) {
    const std::vector<Token> rest = tokenizer.encode(text.substr(cut));
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (tokenizer.piece(token, /*special=*/true).ends_with(text.substr(0, cut))) breakers_.emplace(token, rest);
    }
  }
}

size_t DryPenalty::tokens_since_breaker(std::span<const Token> history) const {
  for (size_t after = 0; after < history.size(); ++after) {
    size_t since = SIZE_MAX;
    const auto [first, last] = breakers_.equal_range(history[history.size() - 1 - after]);
    for (auto breaker = first; breaker != last; ++breaker) {
      const std::vector<Token>& rest = breaker->second;
      if (rest.size() <= after && std::equal(rest.begin(), rest.end(), history.last(after).begin())) {
        since = std::min(since, after - rest.size());
      }
    }
    if (since != SIZE_MAX) return since;
  }
  return history.size();
}

void DryPenalty::apply(Candidates& candidates, std::span<const Token> history, const SamplingOptions& options) const {
  if (!uses_dry(options)) return;
  history = recent(history, options.dry_penalty_last_n);
  const size_t longest = tokens_since_breaker(history);
  const std::vector<size_t> lengths = repeat_lengths(history);
  std::map<Token, float> excess;
  for (size_t distance = 1; distance < history.size(); ++distance) {
    const auto over =
        static_cast<float>(std::min(lengths[distance], longest)) - static_cast<float>(options.dry_allowed_length);
    if (over < 0) continue;
    const Token next = history[history.size() - distance];
    const auto [first, last] = breakers_.equal_range(next);
    if (std::none_of(first, last, [](const auto& breaker) { return breaker.second.empty(); })) {
      excess[next] = std::max(excess[next], over);
    }
  }
  candidates.adjust(excess, [&](float logit, float over) {
    const double penalty = options.dry_multiplier * std::pow(double{options.dry_base}, over);
    return logit - static_cast<float>(std::clamp(penalty, -kMaxDryPenalty, kMaxDryPenalty));
  });
}

}  // namespace khipu
