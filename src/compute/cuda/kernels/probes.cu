#include "compute/cuda/tasks/probes.h"

#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

struct ReadProbe {
  using Task = ReadProbeTask;
  static constexpr int kThreads = kProbeThreads;

  KHIPU_DEVICE static void run(const Task& task) {
    uint32_t seen = 0;
#pragma unroll 8
    for (size_t at = block_index().x * kThreads + thread_index(); at < task.bytes / 16; at += grid_width() * kThreads) {
      const FourWords four = reinterpret_cast<const FourWords*>(task.data)[at];
      seen |= four.words[0] | four.words[1] | four.words[2] | four.words[3];
    }
    if (seen != 0) *task.sink = 1;
  }
};

struct MmaProbe {
  using Task = MmaProbeTask;
  static constexpr int kThreads = kProbeThreads;

  KHIPU_DEVICE static void run(const Task& task) {
    // Zeros would draw less power than weights do, and so run faster.
    const HalfPair operand = (thread_index() * 0x9e3779b9U & 0x83ff83ffU) | 0x2c002c00U;
    MmaSums sums[Task::kChains] = {};
    for (int round = 0; round < task.rounds; ++round) {
#pragma unroll
      for (MmaSums& chain : sums) multiply_matrices({{operand, operand, operand, operand}}, operand, operand, chain);
    }
#pragma unroll
    for (const MmaSums& chain : sums) {
      if (chain.values[0] > 1e30F) *task.sink = 1;
    }
  }
};

}  // namespace

void add_probe_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<ReadProbe>(ReadProbeTask::kName));
  kernels.push_back(make_kernel<MmaProbe>(MmaProbeTask::kName));
}

}  // namespace khipu::cuda
