#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/tasks/scans.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {
namespace {

// A thread takes one channel. Only the first piece of a stretch reads the history, so that one replaces it.
struct Convolution {
  using Task = ConvolveTask;
  static constexpr int kThreads = Recurrence::kThreads, kAtOnce = Task::kPieceTokens;

  KHIPU_DEVICE static void run(const Task& task) {
    const Recurrence& common = task.common;
    const int channel = block_index().x * kThreads + thread_index();
    if (block_index().y >= *common.count || channel >= common.channels) return;
    const Stretch stretch = common.stretches[block_index().y];
    const FloatRows history{common.state_in(stretch), static_cast<size_t>(common.channels)};
    const int earlier = task.taps - 1;
    // The history, and then the input.
    const auto seen = [&](int row) {
      return (row < earlier ? history[row] : common.inputs[0][stretch.first + row - earlier])[channel];
    };
    for (int first = block_index().z * kAtOnce; first < stretch.tokens; first += task.pieces * kAtOnce) {
      float sums[kAtOnce];
#pragma unroll
      for (float& sum : sums) sum = task.bias == nullptr ? 0 : task.bias[channel];
#pragma unroll 4
      for (int tap = 0; tap < task.taps; ++tap) {
        const float weight = task.weights[tap * common.channels + channel];
#pragma unroll
        for (int own = 0; own < kAtOnce; ++own) {
          if (first + own < stretch.tokens) sums[own] = fmaf(weight, seen(first + own + tap), sums[own]);
        }
      }
#pragma unroll
      for (int own = 0; own < kAtOnce; ++own) {
        if (first + own >= stretch.tokens) break;
        common.result[stretch.first + first + own][channel] =
            task.activates ? activated(task.activation, sums[own]) : sums[own];
      }
    }
    for (int row = 0; row < earlier && block_index().z == 0; ++row) history[row][channel] = seen(stretch.kept + row);
  }
};

}  // namespace

void add_convolution_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<Convolution>(ConvolveTask::kName));
}

}  // namespace khipu::cuda
