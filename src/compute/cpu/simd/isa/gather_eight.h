// For the x86 sets. The gather instructions take several times as long as this on CPUs whose microcode guards against
// Downfall.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

namespace khipu::cpu::KHIPU_ISA {

template <class Entry>
__m256i gather_eight(const void* words, const std::byte* entries) {
  const auto at = [&](int lane) {
    Entry entry = 0;
    __builtin_memcpy(&entry, entries + 4 * lane, sizeof entry);
    return _mm256_broadcastd_epi32(_mm_loadu_si32(static_cast<const uint32_t*>(words) + entry));
  };
  const auto pair = [&](int lane) { return _mm256_blend_epi32(at(lane), at(lane + 1), 0xaa); };
  const auto four = [&](int lane) { return _mm256_blend_epi32(pair(lane), pair(lane + 2), 0xcc); };
  return _mm256_blend_epi32(four(0), four(4), 0xf0);
}

}  // namespace khipu::cpu::KHIPU_ISA
