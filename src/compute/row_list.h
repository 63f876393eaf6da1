// Select's lists, and the rows that they stand for. The CPU and the GPU's kernels share it.
#pragma once

#include "compute/scalar_math.h"

namespace khipu {

// How the lists lie in rows of floats.
inline constexpr int kNoEntry = -1;
constexpr float as_entry(int block) { return std::bit_cast<float>(block); }
constexpr int from_entry(float entry) { return std::bit_cast<int>(entry); }

// The better block has the higher rank, and no two rank alike.
KHIPU_ANYWHERE uint64_t rank_of_block(float score, int block) {
  return uint64_t{ordered_bits(score)} << 32 | ~static_cast<uint32_t>(block);
}
constexpr int block_of_rank(uint64_t rank) { return static_cast<int>(~static_cast<uint32_t>(rank)); }

// Ascending rows of a track: runs that a list names, and then a range.
class RowList {
 public:
  static constexpr RowList of_range(int first, int end) {
    RowList rows;
    rows.first_ = first;
    rows.size_ = end > first ? end - first : 0;
    return rows;
  }

  // See Gathering. `visible` rows exist.
  static constexpr RowList of_runs(const float* list, int length, int run, int visible, bool tail) {
    RowList rows = of_range(tail ? visible / run * run : visible, visible);
    int entries = 0;
    for (int end = length; entries < end;) {
      const int middle = (entries + end) / 2;
      from_entry(list[middle]) == kNoEntry ? end = middle : entries = middle + 1;
    }
    if (entries == 0) return rows;
    rows.entries_ = list;
    rows.run_ = run;
    // Only the last run can be unfinished.
    const int from_last = visible - from_entry(list[entries - 1]) * run;
    rows.listed_ = (entries - 1) * run + (from_last < run ? from_last : run);
    rows.size_ += rows.listed_;
    return rows;
  }

  constexpr int size() const { return size_; }
  constexpr int operator[](int index) const {
    return index < listed_ ? from_entry(entries_[index / run_]) * run_ + index % run_ : first_ + index - listed_;
  }

 private:
  const float* entries_ = nullptr;
  int run_ = 1;
  int listed_ = 0;  // rows
  int first_ = 0;   // of the range
  int size_ = 0;
};

}  // namespace khipu
