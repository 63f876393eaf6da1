// Chooses a product's kernel and the size of its rings. No choice changes a bit of the result.
#pragma once

#include <functional>

#include "compute/cuda/launches.h"
#include "compute/cuda/tasks/products.h"

namespace khipu::cuda {

// For matrices of up to so many rows of results.
int row_blocks(const ProductTask& task, int rows, BlockShape shape);

// The shape that should take the least time, for a step of so many tokens in order.
BlockShape shape_for_tokens(const ProductTask& task, int rows, int tokens, const GpuProperties& gpu);
// The same for experts, which can each expect so many of the step's tokens.
BlockShape shape_for_experts(int tokens, int expected, const GpuProperties& gpu);

// Sets the task's slots and lookahead, for a launch of so many blocks.
void size_rings(ProductTask& task, BlockShape shape, int blocks, const GpuProperties& gpu);

}  // namespace khipu::cuda
