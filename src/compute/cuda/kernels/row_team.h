// The block that takes a row through its work. Its threads meet between one piece of work and the next.
#pragma once

#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/tasks/rows.h"

namespace khipu::cuda {

inline constexpr int kRowThreads = 512;
using RowTeam = BlockTeam<kRowThreads>;

template <class Team = RowTeam, class Body>
KHIPU_DEVICE void for_each(int count, const Body& body) {
  for (int index = Team::member(); index < count; index += Team::kSize) body(index);
}

// body(team, part). A warp takes each part if there are enough of them, and otherwise the block takes them in turn.
template <class Body>
KHIPU_DEVICE void for_parts(int parts, int width, const Body& body) {
  if (width > 2 * kRowThreads && parts < 8) {
    for (int part = 0; part < parts; ++part) body(RowTeam(), part);
  } else {
    for (int part = warp_index(); part < parts; part += kRowThreads / kWarpLanes) body(WarpTeam(), part);
  }
}

}  // namespace khipu::cuda
