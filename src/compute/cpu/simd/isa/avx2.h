// The instructions of AVX2 with FMA and F16C, and perhaps AVX-VNNI, that plain vector operators do not reach. avx512.h
// describes each.
#pragma once

#include <immintrin.h>

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/isa/gather_eight.h"

namespace khipu::cpu::KHIPU_ISA {

inline constexpr int kLanes = 8;
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(32)));
using Bytes = uint8_t __attribute__((vector_size(32)));

// Of 16 registers.
inline constexpr int kAccumulators = 12;
inline constexpr int kPanelVectors = 2;
#ifdef KHIPU_VNNI
inline constexpr int kPanelTokens = 6;
#else
inline constexpr int kPanelTokens = 4;
#endif

inline Floats broadcast(float value) { return _mm256_set1_ps(value); }
inline Ints broadcast(int32_t value) { return Ints(_mm256_set1_epi32(value)); }
inline Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

inline __m128i load128(const void* address) { return _mm_loadu_si128(static_cast<const __m128i*>(address)); }

inline __m128i low_halves(Words words) {
  const auto low = __m256i(words & 0xffffU);
  return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}

inline Words widen_bytes(const void* address) { return Words(_mm256_cvtepu8_epi32(_mm_loadu_si64(address))); }
inline Ints widen_signed_bytes(const void* address) { return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(address))); }
inline Words widen_halves(const void* address) { return Words(_mm256_cvtepu16_epi32(load128(address))); }
inline Floats load_f16(const void* address) { return _mm256_cvtph_ps(load128(address)); }
inline Floats broadcast_f16(const void* address) {
  return _mm256_cvtph_ps(_mm_broadcastw_epi16(_mm_loadu_si32(address)));
}
inline Floats low_f16(Words words) { return _mm256_cvtph_ps(low_halves(words)); }

inline void store_low_bytes(void* address, Words words) {
  const __m128i halves = low_halves(words & 0xffU);
  _mm_storeu_si64(address, _mm_packus_epi16(halves, halves));
}
inline void store_low_halves(void* address, Words words) {
  _mm_storeu_si128(static_cast<__m128i*>(address), low_halves(words));
}
inline void store_f16(void* address, Floats values) {
  _mm_storeu_si128(static_cast<__m128i*>(address), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

inline Words load_table(const void* sixteen_bytes) {
  return Words(_mm256_broadcastsi128_si256(load128(sixteen_bytes)));
}
inline Words look_up_bytes(Words table, Words indices) {
  return Words(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
}
inline Ints broadcast_word(const void* address) { return Ints(_mm256_broadcastd_epi32(_mm_loadu_si32(address))); }

template <class Entry>
Words gather(const void* words, const std::byte* entries) {
  return Words(gather_eight<Entry>(words, entries));
}

inline Ints add_pair_products(Ints sum, Ints left, Ints right) {
  return sum + Ints(_mm256_madd_epi16(__m256i(left), __m256i(right)));
}

inline Words load_strided(const std::byte* first, size_t stride) {
  return Words(_mm256_inserti128_si256(_mm256_castsi128_si256(load128(first)), load128(first + stride), 1));
}

inline Words zip_low(Words a, Words b) { return Words(_mm256_unpacklo_epi32(__m256i(a), __m256i(b))); }
inline Words zip_high(Words a, Words b) { return Words(_mm256_unpackhi_epi32(__m256i(a), __m256i(b))); }

inline void pin(Ints& value) { asm volatile("" : "+x"(value)); }
inline void prefetch_line(const void* address) { asm volatile("prefetcht1 %a0" : : "p"(address)); }

#ifdef KHIPU_VNNI
inline constexpr int kSignedOffset = 128;

inline Ints dot(Ints sum, Words weights, const int8_t* activations, int step) {
  const Ints four = broadcast_word(activations + 4 * step);
#ifdef __AVXVNNI__
  return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(weights), __m256i(four)));
#else
  // For tests on CPUs that lack the instruction.
  for (int at = 0; at < 32; at += 8) sum += Ints(weights >> at & 0xffU) * (Ints(Words(four) << (24 - at)) >> 24);
  return sum;
#endif
}
#else
inline Ints byte_pairs(Words weights, Ints activations) {
  return Ints(_mm256_maddubs_epi16(__m256i(weights), __m256i(activations)));
}
inline Ints signed_byte_pairs(Words weights, Ints activations) {
  const auto w = __m256i(weights);
  return byte_pairs(Words(_mm256_abs_epi8(w)), Ints(_mm256_sign_epi8(__m256i(activations), w)));
}
#endif

}  // namespace khipu::cpu::KHIPU_ISA

#ifdef KHIPU_VNNI
#include "compute/cpu/simd/dots/fused.h"
#else
#include "compute/cpu/simd/dots/pairs.h"
#endif
