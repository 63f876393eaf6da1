// Products in full precision, for the small matrices that are stored as F32, such as routers, and for adapters.
#include "compute/cuda/kernels/batches.h"
#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

// A warp takes one row for eight tokens.
struct FloatProduct {
  using Task = ProductTask;
  static constexpr int kThreads = Task::kFloatRows * kWarpLanes;
  static constexpr int kTokens = Task::kFloatTokens;

  // Each round halves the tokens that a lane is left with. Lane l ends with the sum of token l / 4.
  KHIPU_DEVICE static float sum_over_lanes(float (&sums)[kTokens]) {
#pragma unroll
    for (int left = kTokens / 2; left > 0; left /= 2) {
      const bool upper = (lane_index() & 4 * left) != 0;
#pragma unroll
      for (int token = 0; token < left; ++token) {
        const float low = sums[token], high = sums[left + token];
        sums[token] = (upper ? high : low) + from_lane_xor(upper ? low : high, 4 * left);
      }
    }
    return over_lanes<4>(sums[0], Sum());
  }

  KHIPU_DEVICE static void run(const Task& task) {
    const BlockShare share = find_share(task, kTokens, Task::kFloatRows);
    const int row = share.first_row + warp_index();
    if (share.batch.count == 0 || row >= share.matrix.rows) return;
    const ProductEnds ends = task.ends[block_index().z];
    float sums[kTokens] = {};
#pragma unroll 4
    for (int column = lane_index(); column < task.columns; column += kWarpLanes) {
      const float weight = read_float(task.type, share.matrix.data, size_t{1} * row * task.columns + column);
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        if (token < share.batch.count)
          sums[token] = fmaf(weight, ends.input[share.batch.first + token][column], sums[token]);
      }
    }
    const float sum = sum_over_lanes(sums);
    if (lane_index() % 4 != 0 || lane_index() / 4 >= share.batch.count) return;
    const int token = share.batch.first + lane_index() / 4;
    float& result = ends.result[token][row];
    if (task.scales == nullptr) {
      result = share.matrix.bias == nullptr ? sum : sum + share.matrix.bias[row];
      return;
    }
    // A token whose scale is 0 keeps the bits that it has without the adapter.
    const float scale =
        task.scales[(task.token_of_row == nullptr ? token : task.token_of_row[token]) * task.scale_stride];
    if (scale != 0) result = fmaf(sum, scale * share.matrix.factor, result);
  }
};

}  // namespace

void add_float_product_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<FloatProduct>(ProductTask::kFloatsName));
}

}  // namespace khipu::cuda
