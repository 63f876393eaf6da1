// The rows that one query reads by a list, and their copying into pages of their own.
#pragma once

#include <bit>
#include <span>

#include "compute/device.h"
#include "compute/track.h"

namespace khipu::cpu {

// How Select's lists lie in rows of floats.
inline constexpr int kNoEntry = -1;
inline float as_entry(int block) { return std::bit_cast<float>(block); }
inline int from_entry(float entry) { return std::bit_cast<int>(entry); }

// Ascending rows of a track: runs that a list names, and then a range.
class RowList {
 public:
  static RowList of_range(int first, int end);
  // See Gathering. `visible` rows exist.
  static RowList of_runs(std::span<const float> list, int run, int visible, bool tail);

  int size() const { return size_; }
  int operator[](int index) const {
    return index < listed_ ? from_entry(entries_[index / run_]) * run_ + index % run_ : first_ + index - listed_;
  }

 private:
  const float* entries_ = nullptr;
  int run_ = 1;
  int listed_ = 0;  // rows
  int first_ = 0;   // of the range
  int size_ = 0;
};

// The layout of one head's copies.
Track gathered_track(const Track& track);

// One head's rows of one or two tracks, end to end.
struct GatheredRows {
  struct Source {
    const Track* track = nullptr;
    RowList rows;
  };

  const Step* step = nullptr;
  int sequence = 0;
  int head = 0;
  Source recent, chosen;

  int size() const { return recent.rows.size() + chosen.rows.size(); }
  // Rows [first, first + count) of these become the first rows of `pages`, which hold gathered_track().
  void copy(int first, int count, const Track& copies, std::byte* const* pages) const;
};

}  // namespace khipu::cpu
