#include "base/bytes.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu::twins {
namespace {

uint32_t probe_read(const std::byte* bytes, size_t count, intptr_t /*prefetch_ahead*/) {
  uint64_t mixed = 0;
  for (size_t at = 0; at < count; at += sizeof mixed) mixed ^= load_unaligned<uint64_t>(bytes + at);
  return static_cast<uint32_t>(mixed ^ mixed >> 32);
}

uint64_t probe_multiply(int rounds) {
  const volatile int factor = 3;
  uint64_t sum = 0;
  for (int round = 0; round < rounds; ++round) sum += static_cast<uint64_t>(factor * factor);
  return sum / 9;
}

}  // namespace

const Kernels& kernels() {
  static const Kernels table{.name = "scalar",
                             .rows = row_kernels(),
                             .multiply = multiply,
                             .make_tile = nullptr,
                             .attend = attend,
                             .convolve = convolve,
                             .scan = scan,
                             .delta_rule = delta_rule,
                             .probes = {probe_read, probe_multiply}};
  return table;
}

}  // namespace khipu::cpu::twins
