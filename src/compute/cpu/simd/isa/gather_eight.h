// For the x86 sets. The gather instructions take several times as long as this on CPUs whose microcode guards against
// Downfall.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace khipu::cpu::KHIPU_ISA {

inline __m256i gather_eight(const void* words, __m256i indices) {
  // One load fetches an index, where taking it out of the register would cost two or three operations.
  using Eight = uint32_t __attribute__((vector_size(32)));
  const volatile auto copy = Eight(indices);
  const auto* stored = reinterpret_cast<const volatile uint32_t*>(&copy);
  const auto at = [&](int lane) {
    return _mm256_broadcastd_epi32(_mm_loadu_si32(static_cast<const uint32_t*>(words) + stored[lane]));
  };
  const auto pair = [&](int lane) { return _mm256_blend_epi32(at(lane), at(lane + 1), 0xaa); };
  const auto four = [&](int lane) { return _mm256_blend_epi32(pair(lane), pair(lane + 2), 0xcc); };
  return _mm256_blend_epi32(four(0), four(4), 0xf0);
}

}  // namespace khipu::cpu::KHIPU_ISA
