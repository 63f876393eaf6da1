// Joins the parts that attention in tiles leaves, and divides by their total.
#include "compute/cuda/kernels/query_rows.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/softmax_parts.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

// A thread takes a pair of channels. Four neighbours have those that lie side by side when they are rounded.
struct MergeParts {
  using Task = AttentionTask;
  static constexpr int kThreads = Task::kMergeColumns / 2;
  static constexpr bool kWaitsItself = true;

  KHIPU_DEVICE static void run(const Task& task) {
    const int token = block_index().x, tokens = *task.tokens, width = task.track.value_width;
    const int number = block_index().y * kThreads + thread_index();
    const int step = number / (kStepColumns / 2), run = number % kStepRuns,
              pair = number % (kStepColumns / 2) / kStepRuns;
    const int column = step * kStepColumns + run * kRunValues + 2 * pair, head = column / width;
    if (token >= tokens || head >= task.heads) return;
    const QueryRows rows(task, token, head / task.group());
    const int segments =
        task.keeps_segments_apart() ? divide_up(rows.end, Task::kSegmentRows) - rows.first / Task::kSegmentRows : 1;
    wait_for_earlier_launches();
    const TwoFloats result =
        rows.first < rows.end ? merged(task, token, head, column - head * width, segments) : TwoFloats{};
    *reinterpret_cast<TwoFloats*>(task.result[token] + column) = result;
    if (task.rounded.halves == nullptr) return;
    if (number == 0) task.rounded.factors[token] = 1;
    const int place = RoundedRows::place_of(RoundedRows::are_few(tokens), token % kTileTokens, run, pair);
    *reinterpret_cast<HalfPair*>(task.rounded.tile_at(step, token) + place) =
        to_halves(within_halves(result.first), within_halves(result.second));
  }

  KHIPU_DEVICE static TwoFloats merged(const Task& task, int token, int head, int channel, int segments) {
    const size_t first = part_index(task, 0, token, head), apart = part_index(task, 1, 0, 0);
    SoftmaxPart whole;
    TwoFloats sums{};
    // Some at a time, with their loads first.
    constexpr int kAtOnce = 8;
#pragma unroll 1
    for (int done = 0; done < segments; done += kAtOnce) {
      SoftmaxPart parts[kAtOnce];
      TwoFloats terms[kAtOnce] = {};
#pragma unroll
      for (int own = 0; own < kAtOnce; ++own) {
        if (done + own >= segments) continue;
        const size_t index = first + (done + own) * apart;
        parts[own] = task.parts[index];
        terms[own] = *reinterpret_cast<const TwoFloats*>(task.sums + index * task.track.value_width + channel);
      }
#pragma unroll
      for (int own = 0; own < kAtOnce; ++own) {
        if (done + own >= segments) break;
        sums = done + own == 0 ? (whole = parts[0], terms[0]) : Merge(whole, parts[own])(sums, terms[own]);
      }
    }
    const float factor = final_factor(task, head, whole);
    return {sums.first * factor, sums.second * factor};
  }
};

}  // namespace

void add_attention_merge_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<MergeParts>(AttentionTask::kMergeName));
}

}  // namespace khipu::cuda
