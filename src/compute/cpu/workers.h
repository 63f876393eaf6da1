#pragma once

#include <algorithm>
#include <vector>

#include "base/bytes.h"
#include "base/mapping.h"
#include "base/thread_pool.h"
#include "compute/cpu/kernels.h"

namespace khipu::cpu {

// The threads, the kernels that they run, and the memory that they work in.
class Workers {
 public:
  enum class Mode { kRun, kOnlyCount };  // the second starts no thread and maps no memory

  Workers(const Kernels& chosen, int threads, Mode mode = Mode::kRun)
      : kernels(chosen), pool(mode == Mode::kRun ? threads : 1), threads_(threads), mode_(mode) {}

  const Kernels& kernels;
  ThreadPool pool;

  int threads() const { return threads_; }

  // Zeroed, and kept as long as the workers. It takes memory only once it is used.
  std::byte* allocate(size_t bytes) {
    scratch_bytes_ += bytes;
    return mode_ == Mode::kRun ? scratch_.emplace_back(Mapping::anonymous(bytes)).data() : nullptr;
  }
  // Each row has room for whole vectors.
  FloatRows allocate_rows(size_t rows, size_t width) {
    return {reinterpret_cast<float*>(allocate(rows * stride_for(width) * sizeof(float))), stride_for(width)};
  }
  size_t scratch_bytes() const { return scratch_bytes_; }

  // An odd number of cache lines, so that a column's values do not all fall in one set of the cache.
  static size_t stride_for(size_t width) { return (divide_up(width, 16) | 1) * 16; }

  // Fewer would leave threads idle at the end of a job.
  int wanted_tasks() const { return pool.size() == 1 ? 1 : 8 * pool.size(); }

  // The width of the pieces that each of `rows` rows is cut into: `best`, halved down to `least` if threads would idle.
  int piece_width(int rows, int width, int best, int least) const {
    while (best > least && rows * divide_up(width, best) < pool.size()) best /= 2;
    return best;
  }

  // body(row, thread) for each row.
  template <class Body>
  void for_rows(int rows, const Body& body) {
    const int per_task = divide_up(std::max(rows, 1), wanted_tasks());
    pool.run(divide_up(rows, per_task), [&](int task, int thread) {
      for (int row = task * per_task; row < std::min(rows, (task + 1) * per_task); ++row) body(row, thread);
    });
  }

 private:
  int threads_;
  Mode mode_;
  std::vector<Mapping> scratch_;
  size_t scratch_bytes_ = 0;
};

}  // namespace khipu::cpu
