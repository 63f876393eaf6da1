// Sums and maxima over threads. Every thread gets the same bits, in an order that the team's size fixes.
#pragma once

#include <cmath>

#include "compute/cuda/kernels/hardware.h"

namespace khipu::cuda {

struct Sum {
  KHIPU_DEVICE float operator()(float left, float right) const { return left + right; }
};
struct Maximum {
  KHIPU_DEVICE float operator()(float left, float right) const { return fmaxf(left, right); }
};

// Over each run of `Lanes` neighbours.
template <int Lanes = kWarpLanes, class Join>
KHIPU_DEVICE float over_lanes(float value, Join join) {
#pragma unroll
  for (int bits = Lanes / 2; bits > 0; bits /= 2) value = join(value, from_lane_xor(value, bits));
  return value;
}

// The threads that share a run of channels.
struct WarpTeam {
  static constexpr int kSize = kWarpLanes;

  KHIPU_DEVICE static int member() { return lane_index(); }
  template <class Join>
  KHIPU_DEVICE static float over(float value, Join join) {
    return over_lanes(value, join);
  }
};

// It uses the start of shared memory.
template <int Threads>
struct BlockTeam {
  static constexpr int kSize = Threads;

  KHIPU_DEVICE static int member() { return thread_index(); }
  template <class Join>
  KHIPU_DEVICE static float over(float value, Join join) {
    auto* of_warps = reinterpret_cast<float*>(shared_memory());
    value = over_lanes(value, join);
    if (lane_index() == 0) of_warps[warp_index()] = value;
    sync_block();
    value = of_warps[0];
#pragma unroll
    for (int warp = 1; warp < Threads / kWarpLanes; ++warp) value = join(value, of_warps[warp]);
    sync_block();
    return value;
  }
};

}  // namespace khipu::cuda
