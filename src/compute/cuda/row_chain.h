// Row work that is done in one launch. The usual chains have kernels of their own, and any other is interpreted.
#pragma once

#include <variant>

#include "compute/cuda/arena.h"
#include "compute/cuda/launches.h"
#include "compute/cuda/tasks/fused_rows.h"

namespace khipu::cuda {

class RowChain {
 public:
  struct Link {
    RowWork work;
    bool read_once = false;  // its result, which then need not be written if a later link is what reads it
  };

  explicit RowChain(RowChoice choice) : choice_(choice) {}

  std::vector<Link> links;

  const RowChoice& choice() const { return choice_; }
  // After the last link has been added.
  void close(Arena& scratch);
  void add_to(Launches& launches, int tokens) const;

 private:
  RowChoice choice_;
  std::variant<RowsTask, WholeRowTask, HeadsTask> task_;
};

}  // namespace khipu::cuda
