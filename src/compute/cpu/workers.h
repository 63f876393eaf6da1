#pragma once

#include <algorithm>

#include "base/bytes.h"
#include "base/mapping.h"
#include "base/thread_pool.h"
#include "compute/cpu/kernels.h"

namespace khipu::cpu {

// The threads, and the kernels that they run.
struct Workers {
  const Kernels& kernels;
  ThreadPool pool;

  // Fewer would leave threads idle at the end of a job.
  int wanted_tasks() const { return pool.size() == 1 ? 1 : 8 * pool.size(); }

  // body(row, thread) for each row.
  template <class Body>
  void for_rows(int rows, const Body& body) {
    const int per_task = divide_up(std::max(rows, 1), wanted_tasks());
    pool.run(divide_up(rows, per_task), [&](int task, int thread) {
      for (int row = task * per_task; row < std::min(rows, (task + 1) * per_task); ++row) body(row, thread);
    });
  }
};

// Rows of floats that take memory only once they are used. Each has room for whole vectors.
class FloatBuffer {
 public:
  FloatBuffer() = default;
  FloatBuffer(size_t rows, size_t width)
      : memory_(Mapping::anonymous(bytes_for(rows, width))), stride_(stride_for(width)) {}

  static size_t bytes_for(size_t rows, size_t width) { return rows * stride_for(width) * sizeof(float); }

  FloatRows rows() const { return {reinterpret_cast<float*>(memory_.data()), stride_}; }
  float* operator[](size_t row) const { return rows()[row]; }

 private:
  // An odd number of cache lines, so that a column's values do not all fall in one set of the cache.
  static size_t stride_for(size_t width) { return (divide_up(width, 16) | 1) * 16; }

  Mapping memory_;
  size_t stride_ = 0;
};

}  // namespace khipu::cpu
