// For tests: SIMDe stands in for AVX-512, so that its kernels are checked on any x86-64 CPU with AVX2.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
// SIMDe 0.7 uses this header in others without including it.
#include <simde/x86/avx512/setzero.h>

#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

#include <cstdint>
#include <cstring>

// SIMDe 0.7 lacks these. Being in the kernels' namespace, they hide the compiler's own.
namespace khipu::cpu::KHIPU_ISA {

template <class Result, class To, class From, class Source, class Convert>
Result map_lanes(const Source& source, const Convert& convert) {
  From from[16];
  To to[16];
  static_assert(sizeof from == sizeof(Source) && sizeof to == sizeof(Result));
  std::memcpy(from, &source, sizeof from);
  for (int lane = 0; lane < 16; ++lane) to[lane] = static_cast<To>(convert(from[lane]));
  Result result;
  std::memcpy(&result, to, sizeof to);
  return result;
}

inline constexpr auto kSameValue = [](auto value) { return value; };

#undef _mm512_cvtps_ph
#undef _mm512_cvtepi8_epi32

inline __m512i _mm512_cvtepu8_epi32(__m128i bytes) { return map_lanes<__m512i, uint32_t, uint8_t>(bytes, kSameValue); }
inline __m512i _mm512_cvtepi8_epi32(__m128i bytes) { return map_lanes<__m512i, int32_t, int8_t>(bytes, kSameValue); }
inline __m512i _mm512_cvtepu16_epi32(__m256i halves) {
  return map_lanes<__m512i, uint32_t, uint16_t>(halves, kSameValue);
}
inline __m128i _mm512_cvtepi32_epi8(__m512i words) { return map_lanes<__m128i, uint8_t, uint32_t>(words, kSameValue); }
inline __m256i _mm512_cvtepi32_epi16(__m512i words) {
  return map_lanes<__m256i, uint16_t, uint32_t>(words, kSameValue);
}
inline __m512 _mm512_cvtph_ps(__m256i halves) {
  return map_lanes<__m512, float, uint16_t>(halves, [](uint16_t half) { return _cvtsh_ss(half); });
}
inline __m256i _mm512_cvtps_ph(__m512 values, int /*to nearest*/) {
  return map_lanes<__m256i, uint16_t, float>(values, [](float value) { return _cvtss_sh(value, 0); });
}

}  // namespace khipu::cpu::KHIPU_ISA
