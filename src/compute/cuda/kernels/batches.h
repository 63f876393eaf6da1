// What a block of any product kernel works on, and what becomes of its sums.
#pragma once

#include "compute/cuda/kernels/quick_math.h"
#include "compute/cuda/tasks/products.h"

namespace khipu::cuda {

struct BlockShare {
  Batch batch;  // empty if the block has no work
  MatrixView matrix;
  int first_row = 0;  // of the results
};

// Batches come from an earlier launch, so it waits for that if there are any.
KHIPU_DEVICE BlockShare find_share(const ProductTask& task, int tokens, int rows) {
  const Grid block = block_index();
  BlockShare share{.first_row = block.y * rows};
  if (task.batches == nullptr) {
    share.batch = {0, block.x * tokens, std::min(*task.count - block.x * tokens, tokens)};
    share.matrix = task.matrices[block.z];
  } else {
    wait_for_earlier_launches();
    const Batch batch = task.batches[block.x];
    if (block.x < *task.count) share.batch = batch;
    share.matrix = task.matrices[share.batch.expert * task.products + block.z];
  }
  if (share.batch.count < 0 || share.first_row >= share.matrix.rows) share.batch.count = 0;
  return share;
}

// The first chunk of one of the block's tiles. Null if the matrix ends before it.
KHIPU_DEVICE const std::byte* tile_of(const ProductTask& task, Chunks chunks, const BlockShare& share, int tiles,
                                      int tile) {
  if (share.first_row + tile * task.tile_results() >= share.matrix.rows) return nullptr;
  const size_t before = block_index().y * tiles + tile;
  return share.matrix.data + before * (task.steps() / chunks.steps) * chunks.tile_bytes();
}

// Writes the sums that a lane has for its two rows of a tile.
class LaneResults {
 public:
  KHIPU_DEVICE LaneResults(const ProductTask& task, const BlockShare& share, const ProductEnds& ends, int tile)
      : gating_(task.gating) {
    const MatrixView& matrix = share.matrix;
    const int row = share.first_row + tile * task.tile_results() + lane_index() / 4;
    first_ = in_global(ends.result[share.batch.first] + row);
    stride_ = static_cast<int>(ends.result.stride);
    has_upper_ = row < matrix.rows;
    has_lower_ = !gating_.applies && row + 8 < matrix.rows;
    if (has_upper_ && matrix.bias != nullptr) upper_bias_ = matrix.bias[row];
    if (has_upper_ && matrix.gated_bias != nullptr) lower_bias_ = matrix.gated_bias[row];
    if (has_lower_ && matrix.bias != nullptr) lower_bias_ = matrix.bias[row + 8];
  }

  // For a token of the batch, with the factor that undoes its scaling.
  template <bool Gated>
  KHIPU_DEVICE void write(int token, bool exists, float factor, float upper, float lower) const {
    upper = fmaf(upper, factor, upper_bias_);
    lower = fmaf(lower, factor, lower_bias_);
    if constexpr (Gated) upper = gated(gating_, upper, lower);
    float* results = first_ + int64_t{token} * stride_;
    if (exists && has_upper_) results[0] = upper;
    if (!Gated && exists && has_lower_) results[8] = lower;
  }

 private:
  const Gating& gating_;
  float* first_;
  int stride_;
  bool has_upper_, has_lower_;
  float upper_bias_ = 0, lower_bias_ = 0;
};

}  // namespace khipu::cuda
