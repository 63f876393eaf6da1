#include "compute/cuda/limits.h"

#include <chrono>

#include "base/bytes.h"
#include "compute/cuda/arena.h"
#include "compute/cuda/launches.h"
#include "compute/cuda/tasks/probes.h"

namespace khipu::cuda {
namespace {

// In units of size a second. The size doubles until a launch takes long enough to time.
template <class MakeTask>
double best_rate(Gpu& gpu, Grid grid, size_t most, const MakeTask& task_of_size) {
  constexpr double kLongEnough = 0.02;
  constexpr int kTrials = 3;
  double best = 0;
  for (size_t size = 1;; size *= 2) {
    const auto task = task_of_size(size);
    Launches launches(gpu);
    launches.add(task.kName, grid, 0, task);
    const std::unique_ptr<Graph> graph = launches.make_graph();
    double seconds = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      graph->start();
      gpu.finish();
      seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      best = std::max(best, size / seconds);
    }
    if (seconds > kLongEnough || 2 * size > most) return best;
  }
}

}  // namespace

Limits measure_limits(const GpuShare& share) {
  constexpr size_t kUnit = 4 * kKiB;
  Gpu& gpu = *share.gpu;
  Arena arena(share, /*only_counts=*/false);
  const size_t units = std::bit_floor(std::max<size_t>(gpu.free_bytes() / 8 / kUnit, 1));
  const std::byte* zeros = arena.allocate_zeros(units * kUnit);
  auto* sink = arena.allocate<float>(1);
  const Grid grid{4 * gpu.properties().processors};
  const double reads = best_rate(gpu, grid, units, [&](size_t size) {
    return ReadProbeTask{zeros, size * kUnit, sink};
  });
  const double rounds = best_rate(gpu, grid, INT32_MAX, [&](size_t size) {
    return MmaProbeTask{static_cast<int>(size), sink};
  });
  return {reads * kUnit, rounds * grid.x * MmaProbeTask::kBlockMultiplyAdds, "f16"};
}

}  // namespace khipu::cuda
