// The instructions of AVX-512 (F, BW, DQ, VL), and perhaps VNNI, that plain vector operators do not reach. Read
// vectors.h first.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/isa/gather_eight.h"

#ifdef KHIPU_EMULATE_AVX512
#include "compute/cpu/simd/isa/emulated_avx512.h"
#else
#include <immintrin.h>
#endif

namespace khipu::cpu::KHIPU_ISA {

inline constexpr int kLanes = 16;
using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Halves = uint16_t __attribute__((vector_size(64)));
using Bytes = uint8_t __attribute__((vector_size(64)));

// Of 32 registers.
inline constexpr int kAccumulators = 24;
inline constexpr int kPanelVectors = 2;
inline constexpr int kPanelTokens = 6;

inline Floats broadcast(float value) { return Floats(_mm512_set1_ps(value)); }
inline Ints broadcast(int32_t value) { return Ints(_mm512_set1_epi32(value)); }
inline Floats fused(Floats a, Floats b, Floats c) { return Floats(_mm512_fmadd_ps(__m512(a), __m512(b), __m512(c))); }

inline __m128i load128(const void* address) { return _mm_loadu_si128(static_cast<const __m128i*>(address)); }
inline __m256i load256(const void* address) { return _mm256_loadu_si256(static_cast<const __m256i*>(address)); }

inline Words widen_bytes(const void* address) { return Words(_mm512_cvtepu8_epi32(load128(address))); }
inline Ints widen_signed_bytes(const void* address) { return Ints(_mm512_cvtepi8_epi32(load128(address))); }
inline Words widen_halves(const void* address) { return Words(_mm512_cvtepu16_epi32(load256(address))); }
inline Floats load_f16(const void* address) { return Floats(_mm512_cvtph_ps(load256(address))); }
// It may read four bytes.
inline Floats broadcast_f16(const void* address) {
  return Floats(_mm512_cvtph_ps(_mm256_broadcastw_epi16(_mm_loadu_si32(address))));
}
inline Floats low_f16(Words words) { return Floats(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(words)))); }

inline void store_low_bytes(void* address, Words words) {
  _mm_storeu_si128(static_cast<__m128i*>(address), _mm512_cvtepi32_epi8(__m512i(words)));
}
inline void store_low_halves(void* address, Words words) {
  _mm256_storeu_si256(static_cast<__m256i*>(address), _mm512_cvtepi32_epi16(__m512i(words)));
}
inline void store_f16(void* address, Floats values) {
  _mm256_storeu_si256(static_cast<__m256i*>(address), _mm512_cvtps_ph(__m512(values), _MM_FROUND_TO_NEAREST_INT));
}

inline Words load_table(const void* sixteen_bytes) { return Words(_mm512_broadcast_i32x4(load128(sixteen_bytes))); }
inline Words look_up_bytes(Words table, Words indices) {
  return Words(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
}

inline Ints broadcast_word(const void* address) {
  int32_t word = 0;
  __builtin_memcpy(&word, address, sizeof word);
  return broadcast(word);
}

// Lane i is the word that the Entry at byte 4 * i numbers.
template <class Entry>
Words gather(const void* words, const std::byte* entries) {
  const __m512i low = _mm512_castsi256_si512(gather_eight<Entry>(words, entries));
  return Words(_mm512_inserti64x4(low, gather_eight<Entry>(words, entries + 32), 1));
}

// sum + the two products of each lane's 16-bit halves.
inline Ints add_pair_products(Ints sum, Ints left, Ints right) {
#ifdef KHIPU_VNNI
  return Ints(_mm512_dpwssd_epi32(__m512i(sum), __m512i(left), __m512i(right)));
#else
  return sum + Ints(_mm512_madd_epi16(__m512i(left), __m512i(right)));
#endif
}

// Each 128 bits of the result come from a row, `stride` bytes after the one before.
inline Words load_strided(const std::byte* first, size_t stride) {
  __m512i rows = _mm512_castsi128_si512(load128(first));
  rows = _mm512_inserti32x4(rows, load128(first + stride), 1);
  rows = _mm512_inserti32x4(rows, load128(first + 2 * stride), 2);
  return Words(_mm512_inserti32x4(rows, load128(first + 3 * stride), 3));
}

// Within each 128 bits: a0 b0 a1 b1, and a2 b2 a3 b3.
inline Words zip_low(Words a, Words b) { return Words(_mm512_unpacklo_epi32(__m512i(a), __m512i(b))); }
inline Words zip_high(Words a, Words b) { return Words(_mm512_unpackhi_epi32(__m512i(a), __m512i(b))); }

// Makes the compiler have the value in a register at this point.
inline void pin([[maybe_unused]] Ints& value) {
#ifndef KHIPU_EMULATE_AVX512
  asm volatile("" : "+v"(value));
#endif
}

// Into the second-level cache: aimed at the first, it left Zen 4 at two thirds of its bandwidth. It is assembly because
// GCC drops calls to a function whose only effect is __builtin_prefetch.
inline void prefetch_line(const void* address) { asm volatile("prefetcht1 %a0" : : "p"(address)); }

#ifdef KHIPU_VNNI
// vpdpbusd wants unsigned weights, so signed ones are raised by this.
inline constexpr int kSignedOffset = 128;

// Adds to each lane the products of its four weights and the activations from `4 * step` on.
inline Ints dot(Ints sum, Words weights, const int8_t* activations, int step) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights), __m512i(broadcast_word(activations + 4 * step))));
}
#else
// In each 16 bits, the sum of two products of an unsigned weight and a signed activation.
inline Ints byte_pairs(Words weights, Ints activations) {
  return Ints(_mm512_maddubs_epi16(__m512i(weights), __m512i(activations)));
}
inline Ints signed_byte_pairs(Words weights, Ints activations) {
  const auto w = __m512i(weights), a = __m512i(activations);
  return byte_pairs(Words(_mm512_abs_epi8(w)), Ints(_mm512_mask_sub_epi8(a, _mm512_movepi8_mask(w), __m512i{}, a)));
}
#endif

}  // namespace khipu::cpu::KHIPU_ISA

#ifdef KHIPU_VNNI
#include "compute/cpu/simd/dots/fused.h"
#else
#include "compute/cpu/simd/dots/pairs.h"
#endif
