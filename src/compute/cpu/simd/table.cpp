#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

void make_tile(const Matrix& rows, std::byte* tile) {
  interleave({rows.type, rows.data, rows.row_bytes(), rows.rows, rows.columns}, tile);
}

uint32_t probe_read(const std::byte* bytes, size_t count) {
  Words mixed{};
  for (size_t at = 0; at < count; at += 64) {
    prefetch(bytes + at, 4096);
    for (size_t part = 0; part < 64; part += sizeof(Words)) mixed ^= load<Words>(bytes + at + part);
  }
  return across_lanes(mixed, kPlus)[0];
}

// With 4-bit weights, the case that is cheapest without VNNI.
uint64_t probe_multiply(int rounds) {
  constexpr int kChains = kAccumulators / 2;
  constexpr int kSteps = 8;
  static volatile int32_t operands[kChains + kSteps];
  ByteDot<4> chains[kChains];
  for (ByteDot<4>& chain : chains) chain.start(Ints{});
  Ints activations[kChains];
  for (int chain = 0; chain < kChains; ++chain) activations[chain] = broadcast(operands[chain]);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      const auto weights = Words(broadcast(operands[kChains + step]));
#pragma GCC unroll 16
      for (int chain = 0; chain < kChains; ++chain) chains[chain].add(weights, activations[chain], step, kSteps);
    }
  }
  Ints total{};
#pragma GCC unroll 16
  for (const ByteDot<4>& chain : chains) total += chain.sum();
  // The total is zero, but the compiler cannot know that, and so must do the work.
  return uint64_t{kChains * kSteps * sizeof(Words)} * rounds + across_lanes(total, kPlus)[0];
}

}  // namespace

const Kernels& kernels() {
  static const Kernels table{.name = KHIPU_ISA_NAME,
                             .rows = row_kernels(),
                             .multiply = multiply,
                             .make_tile = make_tile,
                             .attend = attend,
                             .convolve = convolve,
                             .scan = scan,
                             .delta_rule = delta_rule,
                             .probes = {probe_read, probe_multiply}};
  return table;
}

}  // namespace khipu::cpu::KHIPU_ISA
