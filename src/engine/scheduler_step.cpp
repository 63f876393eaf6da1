// One step: sharing out its tokens, reserving their rows, and recording what was read.
#include <algorithm>

#include "engine/scheduler.h"

namespace khipu {

void Scheduler::set_grid(Entry& entry) const {
  entry.next_grid = forgets_ ? entry.length() / kPageRows * kPageRows + options_.grid : INT32_MAX;
}

int Scheduler::room_before_stop(const Entry& entry) const {
  const auto stop = entry.stops.upper_bound(entry.length());
  return std::min({entry.known(), entry.next_grid, stop == entry.stops.end() ? INT32_MAX : *stop}) - entry.length();
}

// Streams first. Then the oldest prompt has a quarter of what is left, and the rest goes to the shortest.
void Scheduler::share_budget() {
  int budget = options_.step_tokens;
  bool streaming = false;
  std::vector<Entry*> prompts;
  for (auto& [age, entry] : running_) {
    entry.count = entry.ready && entry.known() - entry.length() == 1 ? 1 : 0;
    budget -= entry.count;
    streaming |= entry.count == 1 && entry.known() > entry.prompt_length;
    if (entry.ready && entry.count == 0) prompts.push_back(&entry);
  }
  if (prompts.empty()) return;
  if (streaming) budget = std::min(budget, options_.prompt_tokens_beside_streams);
  const auto give = [&](Entry& entry, int most) {
    const int more = std::min(most, room_before_stop(entry) - entry.count);
    entry.count += more;
    budget -= more;
  };
  give(*prompts[0], divide_up(budget, 4));
  std::ranges::stable_sort(prompts, {}, [](const Entry* entry) {
    return (entry->awaited_length > entry->length() ? entry->awaited_length : entry->known()) - entry->length();
  });
  for (Entry* entry : prompts) give(*entry, budget);
}

// Streams share what the step has left, and no draft passes the next resume point.
void Scheduler::share_drafts() {
  const auto is_stream = [](const Entry& entry) {
    return entry.count == 1 && entry.length() + 1 == entry.known() && entry.known() > entry.prompt_length;
  };
  int tokens = 0, streams = 0;
  for (auto& [age, entry] : running_) {
    entry.drafts = 0;
    tokens += entry.count;
    streams += is_stream(entry) ? 1 : 0;
  }
  int budget = std::min(
      {options_.step_drafts, options_.step_tokens - tokens, options_.step_outputs - static_cast<int>(running_.size())});
  for (auto& [age, entry] : running_) {
    if (budget <= 0 || !is_stream(entry)) continue;
    const int most = std::min(divide_up(budget, streams--), entry.next_grid - entry.known());
    const Draft draft = entry.job->propose(most, tokens - 1);
    entry.drafted.assign(1, entry.job->tokens.back());
    entry.drafted.insert(entry.drafted.end(), draft.tokens.begin(), draft.tokens.end());
    entry.drafts = draft.size();
    budget -= entry.drafts;
  }
}

// All the drafts that the model's drafter owes, one for each job in each of its steps.
void Scheduler::run_drafter(std::span<const uint64_t> ages) {
  while (true) {
    std::vector<Entry*> entries;
    std::vector<Feed> feeds;
    for (const uint64_t age : ages) {
      Entry& entry = running_.at(age);
      if (entry.drafts == 0 || std::ssize(entry.drafted) > entry.drafts) continue;
      entries.push_back(&entry);
      feeds.push_back(
          {.sequence = &entry.tenant->sequence, .tokens = entry.drafted, .adapter_scales = entry.job->adapter_scales});
    }
    if (feeds.empty()) return;
    stepper_.draft(feeds, [&](const LogitsRow& row) {
      Entry& entry = *entries[row.feed];
      if (const std::optional<Token> token = entry.job->guess(row.values, std::span(entry.drafted).subspan(1))) {
        entry.drafted.push_back(*token);
      } else {
        entry.drafts = static_cast<int>(entry.drafted.size()) - 1;
      }
    });
  }
}

Room Scheduler::reserve(Entry& entry) {
  // Nobody gives way for drafts.
  if (const int drafts = std::exchange(entry.drafts, 0);
      drafts > 0 && cache_.reserve(*entry.tenant, 1 + drafts) == Room::kMade) {
    entry.drafts = drafts;
    return Room::kMade;
  }
  const Room room = cache_.reserve(*entry.tenant, entry.count);
  const int rest_of_page = kPageRows - entry.length() % kPageRows;
  if (room != Room::kNone || entry.count <= rest_of_page) return room;
  entry.count = rest_of_page;
  return cache_.reserve(*entry.tenant, entry.count);
}

void Scheduler::record(Entry& entry) {
  const int length = entry.length();
  const bool point = entry.stops.contains(length) || length == entry.next_grid;
  if (point) set_grid(entry);
  // A reply is shared only as it fills a page, since a shared page that is not full is copied.
  const bool filled_page = length / kPageRows > entry.tenant->published() / kPageRows;
  if (entry.job->source_bytes == 0 && (point || length <= entry.prompt_length || filled_page)) {
    cache_.publish(*entry.tenant, point, length == entry.prompt_length);
  }
}

// By age, so that whoever has to give way has reserved nothing yet.
std::vector<uint64_t> Scheduler::reserve_step() {
  std::vector<uint64_t> ages;
  for (auto next = running_.begin(); next != running_.end();) {
    const uint64_t age = next->first;
    Entry& entry = next->second;
    if (entry.count > 0 && with_room(age, [&] { return reserve(entry); })) ages.push_back(age);
    next = running_.upper_bound(age);
  }
  return ages;
}

bool Scheduler::run_step() {
  share_budget();
  share_drafts();
  const std::vector<uint64_t> ages = reserve_step();
  if (ages.empty()) return false;
  run_drafter(ages);
  std::vector<Feed> feeds;
  for (const uint64_t age : ages) {
    Entry& entry = running_.at(age);
    const bool chooses = entry.job->wants_reply && entry.length() + entry.count == entry.known();
    Feed& feed = feeds.emplace_back(Feed{.sequence = &entry.tenant->sequence,
                                         .tokens = std::span(entry.job->tokens).subspan(entry.length(), entry.count),
                                         .logits = chooses ? Feed::Logits::kLast : Feed::Logits::kNone,
                                         .drafts = entry.drafts,
                                         .adapter_scales = entry.job->adapter_scales});
    if (entry.drafts == 0) continue;
    feed.tokens = entry.drafted;
    feed.logits = Feed::Logits::kAll;
  }

  const auto report = [&](size_t feed) {
    const Entry& entry = running_.at(ages[feed]);
    const bool chosen = entry.length() > entry.prompt_length && entry.length() == entry.known() && entry.count == 1;
    if (!chosen) entry.job->advanced(entry.length(), entry.count);
  };
  std::vector<bool> goes_on(feeds.size());
  // A job chooses from each row as it would without drafts, for as long as it chooses the next draft.
  std::vector<int> accepted(feeds.size());
  const auto choose = [&](const LogitsRow& row) {
    const Entry& entry = running_.at(ages[row.feed]);
    const int drafts_before = entry.drafts > 0 ? static_cast<int>(row.token) : 0;
    if (drafts_before > accepted[row.feed]) return;
    if (drafts_before == 0) report(row.feed);
    goes_on[row.feed] = entry.job->choose(row.values);
    if (goes_on[row.feed] && drafts_before < entry.drafts && entry.job->tokens.back() == entry.drafted[row.token + 1]) {
      ++accepted[row.feed];
    }
  };
  stepper_.read(feeds, choose, [&](size_t feed) { return accepted[feed]; });
  for (size_t feed = 0; feed < feeds.size(); ++feed) {
    Entry& entry = running_.at(ages[feed]);
    if (feeds[feed].logits == Feed::Logits::kNone) {
      report(feed);
      goes_on[feed] = entry.length() < entry.known();
    }
    if (entry.drafts > 0) entry.job->verified(entry.drafts, accepted[feed]);
    record(entry);
    if (!goes_on[feed]) end(ages[feed], Job::Ending::kFinished);
  }
  return true;
}

}  // namespace khipu
