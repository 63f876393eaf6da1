// The order of an expert's rows, and of the experts, varies from run to run. No result depends on either.
#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/tasks/products.h"

namespace khipu::cuda {
namespace {

struct Grouping {
  using Task = GroupingTask;
  static constexpr int kThreads = 256;

  KHIPU_DEVICE static void run(const Task& task) {
    int* counts = reinterpret_cast<int*>(shared_memory());
    int* totals = counts + task.experts;  // of rows, and of each list's batches
    const int choices = *task.tokens * task.used;
    for (int index = thread_index(); index < task.experts + 3; index += kThreads) counts[index] = 0;
    sync_block();
    for (int choice = thread_index(); choice < choices; choice += kThreads)
      add_atomically(&counts[task.chosen[choice]], 1);
    sync_block();
    for (int expert = thread_index(); expert < task.experts; expert += kThreads) {
      const int count = counts[expert];
      const int first = counts[expert] = add_atomically(&totals[0], round_up(count, kTileTokens));
#pragma unroll
      for (int list = 0; list < 2; ++list) {
        const Task::Batches& batches = task.batches[list];
        for (int done = 0; done < count; done += batches.tokens) {
          batches.all[add_atomically(&totals[1 + list], 1)] = {expert, first + done,
                                                               std::min(batches.tokens, count - done)};
        }
      }
    }
    sync_block();
    if (thread_index() < 2) *task.batches[thread_index()].count = totals[1 + thread_index()];
    for (int choice = thread_index(); choice < choices; choice += kThreads) {
      const int row = task.row_of_choice[choice] = add_atomically(&counts[task.chosen[choice]], 1);
      task.token_of_row[row] = choice / task.used;
      task.weight_of_row[row] = task.weights[choice];
    }
  }
};

}  // namespace

void add_grouping_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<Grouping>(GroupingTask::kName));
}

}  // namespace khipu::cuda
