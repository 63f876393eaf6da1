// The rows that one query reads by a list, and their copying into pages of their own.
#pragma once

#include "compute/device.h"
#include "compute/row_list.h"
#include "compute/track.h"

namespace khipu::cpu {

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
