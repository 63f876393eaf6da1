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

Room Scheduler::reserve(Entry& entry) {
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
  // In a reply only full pages are shared, which are never copied.
  if (entry.job->source_bytes == 0 && (point || length <= entry.prompt_length || length % kPageRows == 0)) {
    cache_.publish(*entry.tenant, point, length == entry.prompt_length);
  }
}

bool Scheduler::run_step() {
  share_budget();
  std::vector<uint64_t> ages;
  std::vector<Feed> feeds;
  // By age, so that whoever has to give way has reserved nothing yet.
  for (auto next = running_.begin(); next != running_.end();) {
    const uint64_t age = next->first;
    Entry& entry = next->second;
    if (entry.count > 0 && with_room(age, [&] { return reserve(entry); })) {
      const bool chooses = entry.job->wants_reply && entry.length() + entry.count == entry.known();
      ages.push_back(age);
      feeds.push_back({&entry.tenant->sequence, std::span(entry.job->tokens).subspan(entry.length(), entry.count),
                       chooses ? Feed::Logits::kLast : Feed::Logits::kNone});
    }
    next = running_.upper_bound(age);
  }
  if (feeds.empty()) return false;

  const auto report = [&](size_t feed) {
    const Entry& entry = running_.at(ages[feed]);
    const bool chosen = entry.length() > entry.prompt_length && entry.length() == entry.known() && entry.count == 1;
    if (!chosen) entry.job->advanced(entry.length(), entry.count);
  };
  std::vector<bool> goes_on(feeds.size());
  stepper_(feeds, [&](const LogitsRow& row) {
    report(row.feed);
    goes_on[row.feed] = running_.at(ages[row.feed]).job->choose(row.values);
  });
  for (size_t feed = 0; feed < feeds.size(); ++feed) {
    Entry& entry = running_.at(ages[feed]);
    if (feeds[feed].logits == Feed::Logits::kNone) {
      report(feed);
      goes_on[feed] = entry.length() < entry.known();
    }
    record(entry);
    if (!goes_on[feed]) end(ages[feed], Job::Ending::kFinished);
  }
  return true;
}

}  // namespace khipu
