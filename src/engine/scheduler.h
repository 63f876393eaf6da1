// Decides whose tokens go into each step. It knows no model: see docs/architecture.md for its rules.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "engine/feed.h"
#include "engine/job.h"
#include "memory/cache/prompt_cache.h"

namespace khipu {

struct SchedulerOptions {
  int step_tokens = 512;
  int max_running = 32;
  int prompt_tokens_beside_streams = 128;  // bounds the pause between a stream's tokens
  int grid = 1024;                         // the most tokens between two resume points
  int step_drafts = 0;
  int step_outputs = INT32_MAX;
  size_t running_bytes = SIZE_MAX;  // of the cache, that running jobs may hold: what a GPU has room for
};

// For one thread. The cache must outlive it.
class Scheduler {
 public:
  // The feeds' rows are reserved. See Context::decode and Context::draft.
  struct Stepper {
    std::function<void(std::span<const Feed>, const RowCallback&, const KeptDrafts&)> read;
    std::function<void(std::span<const Feed>, const RowCallback&)> draft;  // only if a job asks for it
  };

  Scheduler(PromptCache& cache, Stepper stepper, const SchedulerOptions& options);
  ~Scheduler() { end_all(Job::Ending::kCancelled); }

  void add(std::shared_ptr<Job> job);
  void add(std::shared_ptr<Errand> errand) { errands_.push_back(std::move(errand)); }

  // False if nothing can be done until a job is added, is cancelled or stops stalling, or the cache has news.
  bool step();
  // What has been read stays in the cache.
  void end_all(Job::Ending ending);

  int max_running() const { return options_.max_running; }
  bool idle() const { return running_.empty() && waiting_.empty() && errands_.empty(); }
  // The sequences of the running jobs.
  std::vector<const Sequence*> sequences() const;

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    int prompt_length = 0;
    bool was_admitted = false;

    // While it waits.
    uint64_t leader = 0;      // which is reading this job's opening
    int shared_length = 0;    // of that opening
    uint64_t blocked_at = 0;  // if `departures_` is this, there is no more room than when it last lacked some

    // While it runs.
    std::unique_ptr<Tenant> tenant;
    bool ready = false;
    int first_length = 0;
    int next_grid = 0;
    std::set<int> stops;     // lengths at which a step must end, to leave a resume point
    int awaited_length = 0;  // by followers
    int count = 0;           // its tokens in this step
    // The last token and then its drafts, if it has any in this step, and how many those are to be.
    std::vector<Token> drafted;
    int drafts = 0;

    int length() const { return tenant->sequence.length(); }
    int known() const { return static_cast<int>(job->tokens.size()); }
  };
  using Entries = std::map<uint64_t, Entry>;  // by age

  void sweep();
  bool admit();
  int reusable(const Entry& entry) const;
  bool follows(Entry& entry, const Match& match);
  size_t claim(const Entry& entry, int shared_tokens) const;
  size_t claimed() const;
  void keep_within_running_bytes();
  bool prepare();
  Room make_ready(Entry& entry);
  bool run_errand();

  void share_budget();
  void share_drafts();
  void run_drafter(std::span<const uint64_t> ages);
  int room_before_stop(const Entry& entry) const;
  Room reserve(Entry& entry);
  bool with_room(uint64_t age, const std::function<Room()>& attempt);
  bool run_step();
  std::vector<uint64_t> reserve_step();
  void record(Entry& entry);
  void set_grid(Entry& entry) const;

  void pause(uint64_t age);
  void end(uint64_t age, Job::Ending ending);

  PromptCache& cache_;
  Stepper stepper_;
  SchedulerOptions options_;
  bool forgets_;
  Entries waiting_, running_;
  std::deque<std::shared_ptr<Errand>> errands_;
  bool errand_waits_ = false;
  uint64_t last_age_ = 0;
  uint64_t departures_ = 1;
  uint64_t changes_ = 0;  // pauses and ends
};

}  // namespace khipu
