#include "compute/cuda/kernels/channel_work.h"
#include "compute/cuda/kernels/expert_work.h"
#include "compute/cuda/kernels/stored_work.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

struct Interpreter {
  using Task = RowsTask;
  static constexpr int kThreads = kRowThreads, kLeastBlocks = 2;
  static constexpr bool kWaitsItself = true;

  KHIPU_DEVICE static void run(const Task& task) {
    if (block_index().x >= *task.choice.tokens * task.choice.rows_per_token) return;
    // Fetched at once, or each piece of work would start by waiting for its own description.
    auto* words = reinterpret_cast<uint64_t*>(shared_memory() + Task::kScratchBytes);
    for_each(task.work_count * sizeof(RowWork) / 8,
             [&](int at) { words[at] = reinterpret_cast<const uint64_t*>(task.work)[at]; });
    wait_for_earlier_launches();
    const int row = task.choice.row_of(block_index().x);
    for (int index = 0; index < task.work_count; ++index) {
      sync_block();
      const RowWork& work = reinterpret_cast<const RowWork*>(words)[index];
      switch (work.kind) {
#define KHIPU_APPLY_WORK(Name)                                                \
  case RowWork::Kind::k##Name:                                                \
    apply(Name##Work(*reinterpret_cast<const Name##Work*>(work.bytes)), row); \
    break;
        KHIPU_ROW_WORK(KHIPU_APPLY_WORK)
#undef KHIPU_APPLY_WORK
      }
    }
  }
};

struct Transfer {
  using Task = TransferTask;
  static constexpr int kThreads = 256;

  KHIPU_DEVICE static void run(const Task& task) {
    const Grid block = block_index();
    if (block.x >= *task.rows) return;
    float values[Task::kPieceColumns / kThreads];
    const auto for_values = [&](const auto& body) {
#pragma unroll
      for (int index = 0; index < Task::kPieceColumns / kThreads; ++index) {
        const int at = block.y * Task::kPieceColumns + index * kThreads + thread_index();
        if (at < task.width) body(values[index], at);
      }
    };
    // All loads go first, since each may take a trip over the bus.
    for_values([&](float& value, int at) { value = task.from[block.x][at]; });
    for_values([&](float& value, int at) { task.to[block.x][at] = value; });
  }
};

}  // namespace

void add_row_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<Interpreter>(RowsTask::kName));
  kernels.push_back(make_kernel<Transfer>(TransferTask::kName));
}

}  // namespace khipu::cuda
