// Checks feeds, and cuts them into steps.
#pragma once

#include <vector>

#include "compute/device.h"
#include "compute/plan.h"
#include "engine/feed.h"
#include "memory/page_pool.h"

namespace khipu {

// Throws an Error that names the token and the rule. The feed follows `held` tokens, the last before `next_position`.
void check_feed(const Feed& feed, const Plan& plan, int held, int next_position, int context_length);

// Of tokens [first, first + count).
std::vector<int> feed_positions(const Feed& feed, size_t first, size_t count, int next_position);
// A digest for each of those tokens' embeddings, if the feed has any.
std::vector<uint64_t> feed_contents(const Feed& feed, size_t first, size_t count);

// A part of a feed that rides in a step.
struct Chunk {
  size_t feed = 0;
  size_t first = 0;
  size_t count = 0;
};

class StepBuilder {
 public:
  explicit StepBuilder(StepLimits limits) : limits_(limits) {}

  void clear();
  // How many of the feed's tokens, from `first` on, the step has room for.
  size_t room_for(const Feed& feed, size_t first) const;
  // `sequence` says where the chunk's rows are to go. Then give each of its page tables, in order.
  void add(const Feed& feed, Chunk chunk, StepSequence sequence);
  void add_table(std::span<const Page> pages);

  StepLimits limits() const { return limits_; }
  Step& step() { return step_; }
  const std::vector<Chunk>& chunks() const { return chunks_; }
  // Reports the wanted rows of the step that has run. A width of 0 leaves that span empty.
  void report(const StepResult& result, size_t output_width, size_t hidden_width, const RowCallback& on_row) const;

 private:
  StepLimits limits_;
  Step step_;
  std::vector<Chunk> chunks_;
};

}  // namespace khipu
