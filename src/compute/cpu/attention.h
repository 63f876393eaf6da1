// Writes rows into tracks, and shares attention out among the threads.
#pragma once

#include <span>
#include <vector>

#include "compute/cpu/gathering.h"
#include "compute/cpu/segments.h"
#include "compute/cpu/workers.h"
#include "compute/device.h"
#include "compute/ops/attention.h"

namespace khipu::cpu {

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
  // Queries that share a head of the track. They are those of one token if rows are gathered, and otherwise of
  // sequences that start in the same pages. Query i is head i % group of row order_[i / group], where `group` heads
  // share each head of the track.
  struct Block {
    int head;
    int first_query;
    int count;
    int first_segment;
    int end_segment;
    int first_task;  // when the segments are tasks of their own

    int end_task() const { return first_task + end_segment - first_segment; }
  };
  // Neighbouring rows of the queries.
  struct Run {
    int first;
    int end;
  };
  // The softmaxes of a block over one segment, or merged over several.
  struct Partial {
    SoftmaxPart* parts;
    FloatRows sums;

    Partial from(int query) const { return {parts + query, {sums[query], sums.stride}}; }
  };

  const StepToken& token_of(int row) const { return job_.step->tokens[job_.tokens[row]]; }
  int row_of(int query) const { return order_[query / group_]; }
  std::byte* const* pages_of(int row) const { return job_.step->pages_of(token_of(row).sequence, job_.track->table); }
  WholeSegments whole_segments(int row) const { return {pages_of(row), seen_[row]}; }
  QueryRange rows_seen_by(const StepToken& token) const;
  GatheredRows gathered_for(int row, int head) const;
  QueryRange range_of(int query, int head) const;
  void order_rows();
  void find_blocks();
  void add_blocks(int first_query, int end_query, int most_queries);
  int largest_block() const;  // in queries
  Partial partial(size_t index) const;
  void attend_by_block();
  void attend_by_segment();
  void attend_segment(const Block& block, int segment, Partial result, int thread) const;
  void attend_pages(const Block& readers, int segment, Partial result, int thread) const;
  // These two take the first query of a Partial.
  void merge(Partial next, Partial merged) const;
  void write_result(int query, int track_head, Partial merged) const;

  Workers& workers_;
  FloatRows scratch_;   // a row for each thread
  FloatRows queries_;   // kMaxTaskQueries rows for each thread
  FloatRows gathered_;  // a segment's pages of one head, for each thread
  SoftmaxPart* parts_ = nullptr;
  FloatRows sums_;
  std::vector<QueryRange> seen_;  // by each row of the queries, and there by each list
  std::vector<Run> runs_;
  std::vector<int> order_;
  std::vector<int> ends_;  // of each run of queries that may share blocks
  std::vector<Block> blocks_;
  Job job_{};
  int group_ = 1;
  int lists_ = 1;
};

}  // namespace khipu::cpu
