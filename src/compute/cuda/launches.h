// Launches, as they are gathered for a graph.
#pragma once

#include <string_view>

#include "compute/cuda/gpu.h"

namespace khipu::cuda {

// What a graph is built for. Counts are rounded up, and kernels read the true ones from StepTables.
struct StepSize {
  int rows = 0;  // of the stage
  int sequences = 0;
};

class Launches {
 public:
  explicit Launches(Gpu& gpu) : gpu_(gpu) {}

  template <class Task>
  void add(std::string_view kernel, Grid grid, int shared_bytes, const Task& task) {
    add_bytes(kernel, grid, shared_bytes, std::as_bytes(std::span(&task, 1)));
  }

  // Null if there are none.
  std::unique_ptr<Graph> make_graph() const { return all_.empty() ? nullptr : gpu_.make_graph(all_); }
  const GpuProperties& gpu() const { return gpu_.properties(); }

 private:
  void add_bytes(std::string_view kernel, Grid grid, int shared_bytes, std::span<const std::byte> task);

  Gpu& gpu_;
  std::vector<Launch> all_;
};

}  // namespace khipu::cuda
