// What attention in tiles leaves for each segment of a query's rows.
#pragma once

#include "compute/cuda/kernels/quick_math.h"
#include "compute/cuda/tasks/attention.h"

namespace khipu::cuda {

// Adds a segment to those before it.
struct Merge {
  KHIPU_DEVICE Merge(SoftmaxPart& merged, SoftmaxPart next) {
    const float maximum = fmaxf(merged.maximum, next.maximum);
    earlier = quick_exponential(merged.maximum - maximum);
    later = quick_exponential(next.maximum - maximum);
    merged = {maximum, (*this)(merged.total, next.total)};
  }
  KHIPU_DEVICE float operator()(float merged, float next) const { return fmaf(merged, earlier, next * later); }
  KHIPU_DEVICE TwoFloats operator()(TwoFloats merged, TwoFloats next) const {
    return {(*this)(merged.first, next.first), (*this)(merged.second, next.second)};
  }

  float earlier, later;
};

KHIPU_DEVICE size_t part_index(const AttentionTask& task, int segment, int token, int head) {
  return (size_t{1} * segment * *task.tokens + token) * task.heads + head;
}

}  // namespace khipu::cuda
