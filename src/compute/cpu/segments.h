// The runs of pages that attention is cut into, and which of them sequences have in common.
#pragma once

#include "compute/cpu/tasks/attention.h"

namespace khipu::cpu {

// A query's softmax is taken over runs of this many pages on their own, which are then merged in order. That is so for
// every query, so that threads can share a long context, and sequences a prefix, without changing a bit.
inline constexpr int kSegmentPages = 8;
inline constexpr int kSegmentRows = kSegmentPages * kPageRows;

// The segments that a query sees from end to end.
class WholeSegments {
 public:
  WholeSegments(std::byte* const* pages, const QueryRange& seen);

  // Whether both see all of `segment`, and in the same pages.
  bool shares(const WholeSegments& other, int segment) const;
  bool starts_like(const WholeSegments& other) const { return shares(other, first_); }
  // An order in which those with the longest common start are neighbours.
  bool operator<(const WholeSegments& other) const;

 private:
  std::byte* const* pages_;
  int first_;
  int end_;
};

}  // namespace khipu::cpu
