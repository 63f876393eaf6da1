// The best few of a stream of scores, in room that does not grow with the stream.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>

#include "compute/row_list.h"

namespace khipu::cpu {

// No two blocks rank alike, so the result does not depend on the order in which they come, nor on how they are split.
class BestBlocks {
 public:
  static size_t room_for(int count) { return 2 * static_cast<size_t>(count); }

  BestBlocks() = default;
  BestBlocks(int count, uint64_t* room) : count_(count), ranks_(room) {}

  void offer(float score, int block) { offer(rank_of_block(score, block)); }

  void merge(const BestBlocks& other) {
    for (const uint64_t rank : std::span(other.ranks_, other.size_)) offer(rank);
  }

  // As Select lists them.
  void write(float* list) {
    keep_best();
    std::ranges::sort(ranks_, ranks_ + size_, {}, block_of_rank);
    for (size_t index = 0; index < count_; ++index) {
      list[index] = as_entry(index < size_ ? block_of_rank(ranks_[index]) : kNoEntry);
    }
  }

 private:
  void offer(uint64_t rank) {
    if (rank < least_) return;
    ranks_[size_++] = rank;
    if (size_ == 2 * count_) keep_best();
  }

  void keep_best() {
    if (size_ <= count_) return;
    std::nth_element(ranks_, ranks_ + count_ - 1, ranks_ + size_, std::greater<>());
    size_ = count_;
    least_ = ranks_[count_ - 1];
  }

  size_t count_ = 0;
  size_t size_ = 0;
  uint64_t* ranks_ = nullptr;
  uint64_t least_ = 0;  // that can still be among the best
};

}  // namespace khipu::cpu
