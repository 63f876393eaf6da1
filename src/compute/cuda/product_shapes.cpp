#include "compute/cuda/product_shapes.h"

namespace khipu::cuda {
namespace {

std::span<const BlockShape> tiled_shapes(const GpuProperties& gpu) {
  return std::span(kTiledShapes).first(std::size(kTiledShapes) - (gpu.shared_bytes < kSharedBytesForWidest ? 1 : 0));
}

// A multiprocessor's cycles for one step of a block, estimated from an H100's rates.
int step_cycles(BlockShape shape) { return shape.tokens == 32 ? 300 : shape.tokens == 64 ? 600 : 1100; }

// That a multiprocessor's registers have room for.
int most_resident(BlockShape shape) {
  if (shape.streams()) return 3;
  return shape.tiles == 4 ? 4 : shape.tokens == 64 ? 2 : 1;
}

}  // namespace

int row_blocks(const ProductTask& task, int rows, BlockShape shape) {
  return divide_up(rows, shape.tiles * task.tile_results());
}

BlockShape shape_for_tokens(const ProductTask& task, int rows, int tokens, const GpuProperties& gpu) {
  if (RoundedRows::are_few(tokens)) return kStreamedShape;
  return std::ranges::min(tiled_shapes(gpu), {}, [&](BlockShape shape) {
    return divide_up(divide_up(tokens, shape.tokens) * row_blocks(task, rows, shape), gpu.processors) *
           step_cycles(shape);
  });
}

BlockShape shape_for_experts(int tokens, int expected, const GpuProperties& gpu) {
  if (RoundedRows::are_few(tokens)) return kStreamedShape;
  // Some experts get more than they expect, and a second batch decodes their weights again.
  for (const BlockShape shape : tiled_shapes(gpu)) {
    if (4 * expected <= 3 * shape.tokens) return shape;
  }
  return tiled_shapes(gpu).back();
}

// As deep as they can be while all the blocks that a multiprocessor should run together fit.
void size_rings(ProductTask& task, BlockShape shape, int blocks, const GpuProperties& gpu) {
  constexpr int kDriverBytes = 1024;  // of each block
  const int resident = std::clamp(divide_up(blocks, gpu.processors), 1, most_resident(shape));
  const int room = (gpu.shared_bytes + kDriverBytes) / resident - kDriverBytes;
  if (shape.streams()) {
    task.slots = std::min(task.segment_steps() / task.chunks.steps, ProductTask::kMaxSlots);
    while (task.slots > 1 && task.shared_bytes(shape) > room) --task.slots;
    return;
  }
  // A spare slot lets the warps drift a step apart.
  for (task.slots = ProductTask::kMaxSlots; task.slots >= 2; --task.slots) {
    task.lookahead = task.slots - (task.slots > 3 ? 2 : 1);
    if (task.slots == 2 || task.shared_bytes(shape) <= room) return;
  }
}

}  // namespace khipu::cuda
