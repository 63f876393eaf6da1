#include "engine/selftest/selftest.h"

#include <algorithm>

#include "cli/commands.h"
#include "compute/cuda/library.h"
#include "compute/cuda/limits.h"

namespace khipu {
namespace {

bool passes(const GpuShare& share, const std::string& filter, bool with_limits) {
  const cuda::GpuProperties& gpu = share.gpu->properties();
  fmt::print("{}: {}, sm_{}, {} multiprocessors\n", share.name, gpu.name, gpu.capability, gpu.processors);
  int cases = 0, failures = 0;
  const std::vector<std::string> missed = run_selftest(share, filter, [&](const CaseResult& result) {
    ++cases;
    failures += result.failure.empty() ? 0 : 1;
    fmt::print("  {:<56} error {:.1e} of {:.1e}  {}\n", result.name, result.error, result.tolerance,
               result.failure.empty() ? "ok" : "FAILED: " + result.failure);
    std::fflush(stdout);
  });
  if (cases == 0) fail("no case has \"{}\" in its name", filter);
  for (const std::string& kernel : filter.empty() ? missed : std::vector<std::string>()) {
    fmt::print("  FAILED: no case ran the kernel \"{}\"\n", kernel);
  }
  fmt::print("{} of {} cases passed\n", cases - failures, cases);
  if (with_limits) {
    const Limits limits = cuda::measure_limits(share);
    fmt::print("It reads {:.4g} GB/s, and multiplies 16-bit floats at {:.4g} Gop/s\n", limits.bytes / 1e9,
               2 * limits.multiply_adds / 1e9);
  }
  return failures == 0 && (missed.empty() || !filter.empty());
}

}  // namespace

int selftest_command(Flags& flags) {
  std::string device, filter;
  bool with_limits = true;
  flags.add({"-dev,--device", "NAME", "the GPU to check, such as CUDA0", "", "all"}, device);
  flags.add({"--only", "TEXT", "run the cases that have this in their names"}, filter);
  flags.add({"--limits,!--no-limits", "", "then measure how fast the GPU reads and multiplies", "", "on"}, with_limits);
  flags.parse();
  const cuda::FoundGpus& found = cuda::find_gpus();
  if (found.all.empty()) fail("there is no GPU to check: {}", found.why_none);
  const size_t first = device.empty() ? 0 : cuda::gpu_index(device);
  const size_t end = device.empty() ? found.all.size() : first + 1;
  std::vector<bool> verdicts;
  for (size_t index = first; index < end; ++index) {
    verdicts.push_back(passes({found.all[index].get(), cuda::gpu_name(index), SIZE_MAX}, filter, with_limits));
  }
  return std::ranges::count(verdicts, false) == 0 ? 0 : 1;
}

}  // namespace khipu
