// The matrices that one GPU holds, each once for all of a context's plans.
#pragma once

#include <map>
#include <tuple>

#include "compute/cuda/arena.h"

namespace khipu::cuda {

// Each copy releases the file's pages, so the host keeps nothing of it.
class Weights {
 public:
  Weights(const GpuShare& share, bool only_counts) : arena_(share, only_counts) {}

  const std::byte* in_rows(const Matrix& matrix) { return hold(matrix, /*tiled=*/false, nullptr); }
  // See Chunks. With `gated`, which is alike in type and shape, each tile has eight rows of both.
  const std::byte* in_tiles(const Matrix& matrix, const Matrix* gated) { return hold(matrix, /*tiled=*/true, gated); }
  // Null for a type that has none.
  const void* codebook(TensorType type);

  size_t bytes() const { return arena_.bytes(); }

 private:
  const std::byte* hold(const Matrix& matrix, bool tiled, const Matrix* gated);
  const std::byte* copy_as_tiles(const Matrix& matrix, const Matrix* gated);

  Arena arena_;
  std::map<std::tuple<const std::byte*, const std::byte*, TensorType, int, int, bool>, const std::byte*> held_;
};

}  // namespace khipu::cuda
