#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

void make_tile(const Matrix& rows, std::byte* tile) {
  interleave({rows.type, rows.data, rows.row_bytes(), rows.rows, rows.columns}, tile);
}

uint32_t probe_read(const std::byte* bytes, size_t count, intptr_t prefetch_ahead) {
  Words mixed{};
  for (size_t at = 0; at < count; at += 64) {
    prefetch(bytes + at, prefetch_ahead);
    for (size_t part = 0; part < 64; part += sizeof(Words)) mixed ^= load<Words>(bytes + at + part);
  }
  return across_lanes(mixed, kPlus)[0];
}

// With 4-bit weights, the case that is cheapest without VNNI.
[[gnu::flatten]] uint64_t probe_multiply(int rounds) {
  constexpr int kCells = kPanelVectors * kPanelTokens;
  constexpr int kSteps = 8;
  static ActivationSlice slices[kPanelTokens];
  static Words weights[kSteps][kPanelVectors];
  Ints factors[kPanelVectors] = {};
  ByteDots<4, kPanelVectors, kPanelTokens> dots;
#pragma GCC unroll 24
  for (int cell = 0; cell < kCells; ++cell) dots.start(cell, Ints{});
  for (int round = 0; round < rounds; ++round) {
    // All operands are zero. The compiler must not know that, or it would skip the work.
    asm volatile("" : : "r"(slices), "r"(weights), "r"(factors) : "memory");
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) dots.add(weights[step], factors, slices, 0, step, kSteps);
  }
  Ints total{};
#pragma GCC unroll 24
  for (int cell = 0; cell < kCells; ++cell) total += dots.sum(cell);
  return uint64_t{kCells * kSteps * sizeof(Words)} * rounds + across_lanes(total, kPlus)[0];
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
