// The block that takes a row through its work. Its threads meet between one piece of work and the next.
#pragma once

#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/tasks/rows.h"

namespace khipu::cuda {

using RowTeam = BlockTeam<kRowThreads>;

template <class Team = RowTeam, class Body>
KHIPU_DEVICE void for_each(int count, const Body& body) {
  for (int index = Team::member(); index < count; index += Team::kSize) body(index);
}

// use(index, load(index)). A load cannot pass a store that might overlap it, so in a plain loop each round would wait
// for memory in turn. Here a thread's next loads all start before it stores anything.
template <class Team = RowTeam, class Load, class Use>
KHIPU_DEVICE void for_loaded(int count, const Load& load, const Use& use) {
  constexpr int kAtOnce = 8;
#pragma unroll 1
  for (int first = Team::member(); first < count; first += kAtOnce * Team::kSize) {
    decltype(load(0)) loaded[kAtOnce] = {};
#pragma unroll
    for (int own = 0; own < kAtOnce; ++own) {
      if (first + own * Team::kSize < count) loaded[own] = load(first + own * Team::kSize);
    }
#pragma unroll
    for (int own = 0; own < kAtOnce; ++own) {
      if (first + own * Team::kSize < count) use(first + own * Team::kSize, loaded[own]);
    }
  }
}

// body(at, values[at])
template <class Team = RowTeam, class Body>
KHIPU_DEVICE void for_floats(const float* values, int count, const Body& body) {
  for_loaded<Team>(
      count, [&](int at) { return values[at]; }, body);
}

// result[at] = compute(at)
template <class Team = RowTeam, class Compute>
KHIPU_DEVICE void fill(float* result, int count, const Compute& compute) {
  for_loaded<Team>(count, compute, [&](int at, float value) { result[at] = value; });
}

// body(team, part). A warp takes each part if there are enough of them, and otherwise the block takes them in turn.
template <class Body>
KHIPU_DEVICE void for_parts(int parts, int width, const Body& body) {
  if (width > kWidestWarpRun && parts < (width > 2 * kRowThreads ? 8 : 2)) {
    for (int part = 0; part < parts; ++part) body(RowTeam(), part);
  } else {
    for (int part = warp_index(); part < parts; part += kRowThreads / kWarpLanes) body(WarpTeam(), part);
  }
}

}  // namespace khipu::cuda
