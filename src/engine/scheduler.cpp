// Who runs: admission, pausing and ending.
#include "engine/scheduler.h"

#include <algorithm>

namespace khipu {
namespace {

// Waiting for another job costs a step, and a fork a resume point, so neither is worth a few tokens.
constexpr int kLeastSharedTokens = 32;
constexpr int kLeastForkTokens = 8;
// An answer from the disk that comes this soon is worth more than starting a step without its job.
constexpr std::chrono::milliseconds kDiskPatience{5};

}  // namespace

Scheduler::Scheduler(PromptCache& cache, Stepper stepper, const SchedulerOptions& options)
    : cache_(cache), stepper_(std::move(stepper)), options_(options), forgets_(cache.memory().layout().forgets()) {
  options_.max_running = std::min(options.max_running, options.step_tokens);
}

void Scheduler::add(std::shared_ptr<Job> job) {
  const int length = static_cast<int>(job->tokens.size());
  waiting_.emplace(++last_age_, Entry{std::move(job), length});
}

bool Scheduler::step() {
  const uint64_t changes = changes_;
  bool worked = cache_.tend();
  sweep();
  worked |= run_errand();
  const bool admitted = admit();
  if (!prepare() && admitted && cache_.tend(kDiskPatience)) prepare();
  keep_within_running_bytes();
  worked |= run_step();
  return worked || admitted || changes != changes_;
}

void Scheduler::sweep() {
  for (Entries* entries : {&running_, &waiting_}) {
    for (auto next = entries->begin(); next != entries->end();) {
      const auto& [age, entry] = *next++;
      if (entry.job->cancelled()) {
        end(age, Job::Ending::kCancelled);
      } else if (entry.tenant && entry.job->stalled()) {
        pause(age);
        ++departures_;
      }
    }
  }
}

// The last token is read in any case, for its logits.
int Scheduler::reusable(const Entry& entry) const {
  const Job& job = *entry.job;
  if (job.source_bytes > 0 || (!job.reuses && !entry.was_admitted)) return 0;
  return entry.known() - (job.wants_reply ? 1 : 0);
}

bool Scheduler::follows(Entry& entry, const Match& match) {
  Entry* best = nullptr;
  entry.shared_length = std::max(match.resumable, kLeastSharedTokens - 1);
  for (auto& [age, leader] : running_) {
    if (leader.job->owner != entry.job->owner || leader.tenant->published() >= leader.prompt_length) continue;
    const int shared =
        std::min({common_prefix(leader.job->tokens, entry.job->tokens), leader.prompt_length, reusable(entry)});
    if (shared <= std::max(entry.shared_length, leader.tenant->published())) continue;
    best = &leader;
    entry.leader = age;
    entry.shared_length = shared;
  }
  if (best == nullptr) return false;
  if (forgets_) best->stops.insert(entry.shared_length);
  best->awaited_length = std::max(best->awaited_length, entry.shared_length);
  return true;
}

size_t Scheduler::claim(const Entry& entry, int shared_tokens) const {
  return cache_.footprint(entry.known()) + entry.job->source_bytes -
         shared_tokens / kPageRows * cache_.tree().page_bytes();
}

size_t Scheduler::claimed() const {
  size_t bytes = cache_.tree().held_pages() * cache_.tree().page_bytes();
  for (const auto& [age, entry] : running_) bytes += claim(entry, entry.tenant->published());
  return bytes;
}

// Taking a page never fails for this limit, since the cache's is higher.
void Scheduler::keep_within_running_bytes() {
  if (running_.empty() || options_.running_bytes >= cache_.limit()) return;
  with_room(running_.begin()->first, [&] { return claimed() <= options_.running_bytes ? Room::kMade : Room::kNone; });
}

// By age, and none passes one that lacks room, so none starves.
bool Scheduler::admit() {
  bool admitted = false;
  for (auto next = waiting_.begin(); next != waiting_.end() && !errand_waits_;) {
    if (std::ssize(running_) >= options_.max_running) break;
    Entry& entry = next->second;
    const auto place = next++;
    const auto leader = running_.find(entry.leader);
    if (leader != running_.end() && leader->second.tenant->published() < entry.shared_length) continue;
    entry.leader = 0;
    if (entry.job->stalled()) continue;
    if (entry.blocked_at == departures_ && !running_.empty()) break;

    const Job& job = *entry.job;
    const std::span<const Token> tokens = job.source_bytes > 0 ? std::span<const Token>() : job.tokens;
    const Match match = cache_.tree().match(job.owner, tokens, reusable(entry));
    if (follows(entry, match)) continue;
    if (claimed() + claim(entry, match.in_use) > std::min(cache_.limit(), options_.running_bytes) &&
        !running_.empty()) {
      entry.blocked_at = departures_;
      break;
    }
    entry.tenant = cache_.enter(job.owner, tokens, reusable(entry));
    entry.job->admitted();
    running_.insert(waiting_.extract(place));
    admitted = true;
  }
  return admitted;
}

Room Scheduler::make_ready(Entry& entry) {
  Job& job = *entry.job;
  Room room = cache_.settle(*entry.tenant);
  if (room == Room::kMade) room = cache_.make_room([&] { return job.source_bytes; });
  if (room != Room::kMade) return room;
  const Match& match = entry.tenant->match;
  job.resumed(match);
  if (job.source_bytes > 0) job.encode(entry.tenant->sequence);
  entry.ready = entry.was_admitted = true;
  entry.first_length = entry.length();
  if (forgets_) {
    entry.stops.insert(job.boundaries.begin(), job.boundaries.end());
    entry.stops.insert(entry.prompt_length - 1);
    if (match.known >= match.resumable + kLeastForkTokens && match.known < entry.known())
      entry.stops.insert(match.known);
  }
  set_grid(entry);
  return room;
}

bool Scheduler::prepare() {
  bool all_ready = true;
  for (auto next = running_.begin(); next != running_.end();) {
    const uint64_t age = next->first;
    Entry& entry = next->second;
    if (!entry.ready && !with_room(age, [&] { return make_ready(entry); })) {
      all_ready = false;
    } else if (entry.length() == entry.known()) {
      end(age, Job::Ending::kFinished);
    }
    next = running_.upper_bound(age);
  }
  return all_ready;
}

// The youngest gives way. A job that is alone may hold rows that the tree has too, so it starts afresh from the tree
// before it is given up.
bool Scheduler::with_room(uint64_t age, const std::function<Room()>& attempt) {
  while (true) {
    Room room = Room::kNone;
    try {
      room = attempt();
    } catch (const OutOfMemory&) {  // the system has less than the limit
    }
    if (room != Room::kNone) return room == Room::kMade;
    const auto& [youngest, entry] = *running_.rbegin();
    const uint64_t victim = youngest;
    if (running_.size() == 1 && (!entry.ready || entry.length() == entry.first_length || entry.job->source_bytes > 0)) {
      end(victim, Job::Ending::kNoRoom);
    } else {
      pause(victim);
      waiting_.at(victim).blocked_at = departures_;
    }
    if (victim == age) return false;
  }
}

bool Scheduler::run_errand() {
  if (errands_.empty()) return false;
  const Room room = cache_.make_room([&] { return errands_.front()->bytes(); });
  errand_waits_ = room == Room::kSoon || (room == Room::kNone && !running_.empty());
  if (errand_waits_) return false;
  std::shared_ptr<Errand> errand = std::move(errands_.front());
  errands_.pop_front();
  if (errand->run()) errands_.push_back(std::move(errand));
  return true;
}

void Scheduler::pause(uint64_t age) {
  Entry& entry = waiting_.insert(running_.extract(age)).position->second;
  cache_.leave(std::move(entry.tenant));
  entry = {std::move(entry.job), entry.prompt_length, entry.was_admitted};
  entry.job->paused();
  ++changes_;
}

void Scheduler::end(uint64_t age, Job::Ending ending) {
  const auto node = (running_.contains(age) ? running_ : waiting_).extract(age);
  Entry& entry = node.mapped();
  entry.job->ended(ending, entry.ready ? &entry.tenant->sequence : nullptr);
  if (entry.tenant && ending == Job::Ending::kFailed) cache_.abandon(std::move(entry.tenant));
  if (entry.tenant) cache_.leave(std::move(entry.tenant));
  ++departures_;
  ++changes_;
}

void Scheduler::end_all(Job::Ending ending) {
  for (Entries* entries : {&running_, &waiting_}) {
    while (!entries->empty()) end(entries->begin()->first, ending);
  }
  errands_.clear();
  errand_waits_ = false;
}

std::vector<const Sequence*> Scheduler::sequences() const {
  std::vector<const Sequence*> sequences;
  for (const auto& [age, entry] : running_) sequences.push_back(&entry.tenant->sequence);
  return sequences;
}

}  // namespace khipu
