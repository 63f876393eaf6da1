// What a block of any product kernel works on.
#pragma once

#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/tasks/products.h"

namespace khipu::cuda {

struct BlockShare {
  Batch batch;  // empty if the block has no work
  MatrixView matrix;
  int first_row = 0;
};

template <ProductTask::Kind Kind>
KHIPU_DEVICE BlockShare find_share(const ProductTask& task) {
  constexpr int kTokens = ProductTask::batch_tokens(Kind);
  const Grid block = block_index();
  BlockShare share{.first_row = block.y * ProductTask::block_rows(Kind)};
  if (task.batches == nullptr) {
    share.batch = {0, block.x * kTokens, std::min(*task.count - block.x * kTokens, int{kTokens})};
  } else if (block.x < *task.count) {
    share.batch = task.batches[block.x];
  }
  share.matrix = task.matrices[share.batch.expert * task.products + block.z];
  if (share.batch.count < 0 || share.first_row >= share.matrix.rows) share.batch.count = 0;
  return share;
}

}  // namespace khipu::cuda
