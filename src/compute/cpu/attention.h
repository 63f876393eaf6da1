// Writes rows into tracks, and shares attention out among the threads.
#pragma once

#include <span>
#include <vector>

#include "compute/cpu/gathering.h"
#include "compute/cpu/tasks/attention.h"
#include "compute/cpu/workers.h"
#include "compute/device.h"
#include "compute/ops/attention.h"

namespace khipu::cpu {

// A query's softmax is taken over runs of this many pages on their own, which are then merged in order. That is so for
// every query, so that threads can share a long context without changing a bit.
inline constexpr int kSegmentPages = 8;

class Attention {
 public:
  Attention(Workers& workers, std::span<const Track> tracks);

  struct Rows {
    const float* keys;
    const float* values;
  };
  // Threads may store different tokens at once.
  void store(const Track& track, const Step& step, int token, Rows rows, int thread) const;

  struct Job {
    const Attend* op;
    const Track* track;
    int heads;  // of the queries
    const Step* step;
    std::span<const int> tokens;  // for each row of the queries, its index in the step
    FloatRows queries;
    FloatRows result;
    // With Attend::gathering.
    const Track* recent_track = nullptr;
    FloatRows lists;
    int list_length = 0;  // 0: there are no lists
  };
  void attend(const Job& job);

 private:
  // Queries of one sequence, or of one token if rows are gathered, that share a head of the track. Query i is head i %
  // group of row i / group, where `group` heads share each head of the track.
  struct Block {
    int head;
    int first_query;
    int count;
    int first_segment;
    int end_segment;
    int first_task;  // when the segments are tasks of their own
  };
  // The softmaxes of a block over one segment, or merged over several.
  struct Partial {
    SoftmaxPart* parts;
    FloatRows sums;
  };

  const StepToken& token_of(int row) const { return job_.step->tokens[job_.tokens[row]]; }
  QueryRange rows_seen_by(const StepToken& token) const;
  GatheredRows gathered_for(int row, int head) const;
  QueryRange range_of(int query, int head) const;
  void find_blocks();
  Partial partial(size_t index);
  void attend_segment(const Block& block, int segment, Partial result, int thread) const;
  void merge(const Block& block, Partial next, Partial merged) const;
  void write_result(const Block& block, Partial merged) const;

  Workers& workers_;
  FloatRows scratch_;   // a row for each thread
  FloatRows queries_;   // kMaxTaskQueries rows for each thread
  FloatRows gathered_;  // a segment's pages of one head, for each thread
  SoftmaxPart* parts_ = nullptr;
  FloatRows sums_;
  std::vector<QueryRange> seen_;  // by each row of the queries, and there by each list
  std::vector<Block> blocks_;
  Job job_{};
  int group_ = 1;
  int lists_ = 1;
};

}  // namespace khipu::cpu
