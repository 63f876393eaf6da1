#include "compute/cuda/launches.h"

#include <algorithm>

#include "base/error.h"

namespace khipu::cuda {

void Launches::add_bytes(std::string_view kernel, Grid grid, int shared_bytes, std::span<const std::byte> task) {
  const std::span<const Kernel> known = gpu_.kernels();
  const auto found = std::ranges::find(known, kernel, &Kernel::name);
  if (found == known.end()) fail("the CUDA library has no kernel \"{}\"", kernel);
  all_.push_back({&*found, grid, shared_bytes, {task.begin(), task.end()}});
}

}  // namespace khipu::cuda
