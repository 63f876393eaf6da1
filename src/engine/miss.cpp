#include "engine/miss.h"

#include <algorithm>

#include "chat/prompt.h"
#include "memory/cache/prefix_tree.h"

namespace khipu {
namespace {

// Unrelated texts share fewer tokens than this by chance.
constexpr int kChanceTokens = 16;

bool repeats_or_extends(const Prompt& prompt, const Match& match) {
  if (match.known == std::ssize(prompt.tokens) || match.ends_text) return true;
  // What follows the last message is the template's, and what followed a plain prompt was the model's.
  if (prompt.is_chat) return !prompt.message_ends.empty() && match.known >= std::ranges::max(prompt.message_ends);
  return match.prompt_end > 0 && match.known < match.prompt_end + kChanceTokens;
}

}  // namespace

Miss explain_miss(const Prompt& prompt, const Match& match, int limit) {
  using enum Miss::Kind;
  const int owed = std::min(match.known, limit);
  const bool read_again = match.resumable < owed;
  const bool evicted = read_again && (match.held < owed || match.point_evicted);
  if (repeats_or_extends(prompt, match)) return {evicted ? kEvicted : read_again ? kGap : kNone};

  const std::vector<int>& ends = prompt.message_ends;
  const auto differing = std::ranges::find_if(ends, [&](int end) { return end > match.known; });
  const bool passed_message = prompt.is_chat && differing != ends.begin() && differing[-1] > prompt.opening;
  if (match.known < prompt.opening + kChanceTokens && !passed_message) return {kNew};
  if (evicted) return {kEvicted};
  return {kChanged, prompt.is_chat ? std::optional<int>(differing - ends.begin()) : std::nullopt};
}

}  // namespace khipu
