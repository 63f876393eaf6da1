// What both attention kernels know of one query: its rows, and what becomes of its scores.
#pragma once

#include "compute/cuda/kernels/quick_math.h"
#include "compute/cuda/tasks/attention.h"
#include "compute/row_list.h"

namespace khipu::cuda {

// Rows [first, end). They are the track's own, or if they are gathered the recent ones and then the listed ones.
// It waits for earlier launches only if it reads a list.
class QueryRows {
 public:
  KHIPU_DEVICE QueryRows(const AttentionTask& task, int token, int track_head)
      : task_(task), sight_(in_global(task.sights)[token]), pages_(in_global(sight_.pages)), head_(track_head) {
    first = sight_.first;
    end = sight_.end;
    if (!task.gathers) return;
    wait_for_earlier_launches();
    listed_ = task.list_length == 0
                  ? RowList::of_range(first, end)
                  : RowList::of_runs(task.lists[token] + track_head % task.list_count * task.list_length,
                                     task.list_length, task.run, end, task.tail);
    first = 0;
    end = sight_.recent_end - sight_.recent_first + listed_.size();
  }

  KHIPU_DEVICE TrackView::Row operator[](int index) const {
    if (!task_.gathers) return task_.track.stored_by(pages_, head_, index);
    const int past_recent = sight_.recent_first + index - sight_.recent_end;
    return past_recent < 0 ? task_.recent.row(sight_.recent_pages, head_, sight_.recent_first + index)
                           : task_.track.row(pages_, head_, listed_[past_recent]);
  }

  int first, end;

 private:
  const AttentionTask& task_;
  const Sight& sight_;
  Pages pages_;
  int head_;
  RowList listed_;
};

KHIPU_DEVICE bool only_scales(const AttentionTask& task) {
  return task.soft_cap == 0 && task.slopes == nullptr && task.biases == nullptr;
}

KHIPU_DEVICE float score_of(const AttentionTask& task, int token, int head, int row, float product) {
  float score = product * task.scale;
  if (task.soft_cap != 0) score = hyperbolic_tangent(score / task.soft_cap) * task.soft_cap;
  if (task.slopes == nullptr && task.biases == nullptr) return score;
  const int distance = task.sights[token].positions[row] - task.sights[token].position;
  if (task.slopes != nullptr) score = fmaf(task.slopes[head], -fabsf(static_cast<float>(distance)), score);
  if (task.biases == nullptr) return score;
  const int reach = task.bias_reach;
  return score + task.biases[head * (2 * reach + 1) + std::clamp(distance, -reach, reach) + reach];
}

// What the sums of a finished softmax are multiplied by. A query that read no row gives zeros.
KHIPU_DEVICE float final_factor(const AttentionTask& task, int head, SoftmaxPart whole) {
  if (whole.total == 0) return 0;
  return 1 / (whole.total + (task.sinks == nullptr ? 0 : exponential(task.sinks[head] - whole.maximum)));
}

}  // namespace khipu::cuda
