// Attention in full precision, for F32 rows and for widths that the tiles cannot take. It is not meant to be fast.
#include "compute/cuda/kernels/query_rows.h"
#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

// Lane l keeps a softmax of its own over rows l, l + 32 and so on.
struct PlainAttention {
  using Task = AttentionTask;
  static constexpr int kThreads = kWarpLanes, kLeastBlocks = 1;

  KHIPU_DEVICE static void run(const Task& task) {
    const int token = block_index().x, head = block_index().y, value_run = block_index().z, lane = lane_index();
    if (token >= *task.tokens) return;
    const TrackView& track = task.track;
    const QueryRows rows(task, token, head / task.group());
    const float* query = task.queries[token] + head * track.key_width;
    SoftmaxPart part{-INFINITY, 0};
    float sums[kRunValues] = {};
    for (int row = rows.first + ((lane - rows.first) & (kWarpLanes - 1)); row < rows.end; row += kWarpLanes) {
      const TrackView::Row stored = rows[row];
      float product = 0;
      for (int run = 0; run * kRunValues < track.key_width; ++run) {
        for_values<CacheTypes>({track.key_type, stored.key, track.key_width}, run,
                               [&](int at, float key) { product = fmaf(key, query[run * kRunValues + at], product); });
      }
      const float score = score_of(task, token, head, row, product), maximum = fmaxf(part.maximum, score);
      const float kept = exponential(part.maximum - maximum), weight = exponential(score - maximum);
      part = {maximum, fmaf(part.total, kept, weight)};
      for_values<CacheTypes>({track.value_type, stored.value, track.value_width}, value_run,
                             [&](int at, float value) { sums[at] = fmaf(sums[at], kept, weight * value); });
    }

    const float maximum = over_lanes(part.maximum, Maximum());
    const float share = part.total == 0 ? 0 : exponential(part.maximum - maximum);
    const float factor = final_factor(task, head, {maximum, over_lanes(part.total * share, Sum())});
    const FloatRows by_lane{reinterpret_cast<float*>(shared_memory()), kRunValues + 1};
#pragma unroll
    for (int at = 0; at < kRunValues; ++at) by_lane[lane][at] = sums[at] * share;
    sync_warp();
    float sum = 0;
    for (int other = 0; other < kWarpLanes; ++other) sum += by_lane[other][lane];
    const int channel = value_run * kRunValues + lane;
    if (channel < track.value_width) task.result[token][head * track.value_width + channel] = sum * factor;
  }
};

}  // namespace

void add_plain_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<PlainAttention>(AttentionTask::kPlainName));
}

}  // namespace khipu::cuda
