// Products in full precision, for the small matrices that are stored as F32, such as routers, and for adapters.
#include "compute/cuda/kernels/batches.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

// A block takes eight rows for eight tokens, and its threads share the columns.
struct FloatProduct {
  using Task = ProductTask;
  static constexpr int kThreads = Task::kFloatThreads, kLeastBlocks = 1;
  static constexpr bool kWaitsItself = true;
  static constexpr int kRows = Task::kFloatRows, kTokens = Task::kFloatTokens, kSums = kRows * kTokens;
  static_assert(kSums == 2 * kWarpLanes);

  // Each round halves the sums that a lane is left with. Lane l ends with 2 * l and the next.
  template <int Left = kSums / 2>
  KHIPU_DEVICE static void sum_over_lanes(float (&sums)[kSums]) {
    const bool upper = (lane_index() & Left / 2) != 0;
#pragma unroll
    for (int index = 0; index < Left; ++index) {
      const float low = sums[index], high = sums[Left + index];
      sums[index] = (upper ? high : low) + from_lane_xor(upper ? low : high, Left / 2);
    }
    if constexpr (Left > 2) sum_over_lanes<Left / 2>(sums);
  }

  // Rows and tokens past the last are that one again, and are not written.
  template <class Weight>
  KHIPU_DEVICE static void add_columns(const Task& task, const BlockShare& share, FloatRows input, const Weight& weight,
                                       float (&sums)[kSums]) {
    const float* tokens = in_global(input[share.batch.first]);
    const int last_row = share.matrix.rows - 1 - share.first_row, stride = static_cast<int>(input.stride);
#pragma unroll 4
    for (int column = thread_index(); column < task.columns; column += kThreads) {
      float weights[kRows];
#pragma unroll
      for (int row = 0; row < kRows; ++row) weights[row] = weight(std::min(row, last_row) * task.columns + column);
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        const float value = tokens[std::min(token, share.batch.count - 1) * stride + column];
#pragma unroll
        for (int row = 0; row < kRows; ++row)
          sums[token * kRows + row] = fmaf(weights[row], value, sums[token * kRows + row]);
      }
    }
  }

  KHIPU_DEVICE static void run(const Task& task) {
    const ProductEnds ends = task.ends[block_index().z];
    const BlockShare share = find_share(task, kTokens, kRows);
    if (share.batch.count == 0) return;
    const int row_bytes = task.columns * (task.type == TensorType::kF32 ? 4 : 2);
    const std::byte* weights = in_global(share.matrix.data + size_t{1} * share.first_row * row_bytes);
    const int bytes = block_index().x > 0 ? 0 : std::min(share.matrix.rows - share.first_row, int{kRows}) * row_bytes;
    for (int at = thread_index() * kCacheLineBytes; at < bytes; at += kThreads * kCacheLineBytes)
      prefetch(weights + at);
    wait_for_earlier_launches();

    auto* of_warps = reinterpret_cast<float*>(shared_memory());
    const int warps = std::min(divide_up(task.columns, kWarpLanes), kThreads / kWarpLanes);
    if (warp_index() < warps) {
      float sums[kSums] = {};
      if (task.type == TensorType::kF32) {
        add_columns(
            task, share, ends.input, [&](int at) { return read_float(TensorType::kF32, weights, at); }, sums);
      } else {
        add_columns(
            task, share, ends.input, [&](int at) { return read_half(task.type, weights, at); }, sums);
      }
      sum_over_lanes(sums);
      reinterpret_cast<TwoFloats*>(of_warps)[thread_index()] = {sums[0], sums[1]};
    }
    sync_block();
    const int token = thread_index() / kRows, row = share.first_row + thread_index() % kRows;
    if (token >= share.batch.count || row >= share.matrix.rows) return;
    float sum = 0;
    for (int warp = 0; warp < warps; ++warp) sum += of_warps[warp * kSums + thread_index()];
    write(task, share.matrix, share.batch.first + token, row, sum, ends.result[share.batch.first + token][row]);
  }

  KHIPU_DEVICE static void write(const Task& task, const MatrixView& matrix, int token, int row, float sum,
                                 float& result) {
    if (task.scales == nullptr) {
      result = matrix.bias == nullptr ? sum : sum + matrix.bias[row];
      return;
    }
    // A token whose scale is 0 keeps the bits that it has without the adapter.
    const float scale =
        task.scales[(task.token_of_row == nullptr ? token : task.token_of_row[token]) * task.scale_stride];
    if (scale != 0) result = fmaf(sum, scale * matrix.factor, result);
  }
};

}  // namespace

void add_float_product_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<FloatProduct>(ProductTask::kFloatsName));
}

}  // namespace khipu::cuda
