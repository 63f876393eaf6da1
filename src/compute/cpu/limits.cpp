#include "compute/cpu/limits.h"

#include <algorithm>
#include <chrono>
#include <fstream>

#include "base/bytes.h"
#include "base/machine.h"
#include "base/mapping.h"
#include "base/thread_pool.h"
#include "compute/cpu/kernels.h"

namespace khipu::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kProbeTime = std::chrono::milliseconds(150);
constexpr size_t kReadBytes = 512 * kMiB;  // far more than the caches hold
constexpr size_t kReadTaskBytes = 2 * kMiB;
constexpr int kMultiplyRounds = 20'000;  // a fraction of a millisecond
constexpr int kMultiplyTasksPerThread = 16;

// `pass` returns the work that it did. Other programs only ever slow a pass down, so the fastest counts.
template <class Pass>
double best_rate(const Pass& pass) {
  double best = 0;
  for (const auto deadline = Clock::now() + kProbeTime; Clock::now() < deadline;) {
    const auto start = Clock::now();
    const double work = pass();
    best = std::max(best, work / std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

double read_rate(ThreadPool& pool, const ProbeKernels& probes) {
  const int tasks = static_cast<int>(std::min<uint64_t>(kReadBytes, available_memory() / 2) / kReadTaskBytes + 1);
  const Mapping buffer = Mapping::huge(tasks * kReadTaskBytes);
  const auto part = [&](int task) { return buffer.data() + task * kReadTaskBytes; };
  // Pages that were never written are all the same page of zeros.
  pool.run(tasks, [&](int task, int /*thread*/) { std::memset(part(task), task | 1, kReadTaskBytes); });
  // Prefetching helps some CPUs and hinders others, so every other pass does it.
  intptr_t ahead = 0;
  return best_rate([&] {
    ahead ^= 8192;
    pool.run(tasks, [&](int task, int /*thread*/) { probes.read(part(task), kReadTaskBytes, ahead); });
    return buffer.size();
  });
}

double multiply_rate(ThreadPool& pool, const ProbeKernels& probes) {
  return best_rate([&] {
    std::atomic<uint64_t> done = 0;
    pool.run(pool.size() * kMultiplyTasksPerThread,
             [&](int /*task*/, int /*thread*/) { done += probes.multiply(kMultiplyRounds); });
    return done.load();
  });
}

}  // namespace

Limits measure_limits(int threads) {
  ThreadPool pool(threads);
  const ProbeKernels& probes = chosen_kernels().probes;
  return {read_rate(pool, probes), multiply_rate(pool, probes)};
}

std::string processor_name() {
  constexpr std::string_view kLabel = "model name\t: ";
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(kLabel)) return line.substr(kLabel.size());
  }
  return "CPU";
}

std::string_view instruction_set_name() { return chosen_kernels().name; }

}  // namespace khipu::cpu
