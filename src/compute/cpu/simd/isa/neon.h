// The instructions of NEON with dot products, and perhaps i8mm, that plain vector operators do not reach. avx512.h
// describes each.
#pragma once

#include <arm_neon.h>

#include "compute/cpu/kernels.h"

namespace khipu::cpu::KHIPU_ISA {

inline constexpr int kLanes = 4;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(16)));
using Bytes = uint8_t __attribute__((vector_size(16)));

// Of 32 registers.
inline constexpr int kAccumulators = 24;
inline constexpr int kPanelVectors = 4;
inline constexpr int kPanelTokens = 4;

inline Floats broadcast(float value) { return Floats(vdupq_n_f32(value)); }
inline Ints broadcast(int32_t value) { return Ints(vdupq_n_s32(value)); }
inline Floats fused(Floats a, Floats b, Floats c) {
  return Floats(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
}

inline uint8x16_t load128(const void* address) { return vld1q_u8(static_cast<const uint8_t*>(address)); }
inline uint16x4_t load_halves(const void* address) { return uint16x4_t(vld1_u8(static_cast<const uint8_t*>(address))); }

inline Words widen_bytes(const void* address) {
  uint32_t four = 0;
  __builtin_memcpy(&four, address, sizeof four);
  return Words(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four)))));
}
inline Ints widen_signed_bytes(const void* address) { return Ints(widen_bytes(address) << 24) >> 24; }
inline Words widen_halves(const void* address) { return Words(vmovl_u16(load_halves(address))); }
inline Floats load_f16(const void* address) { return Floats(vcvt_f32_f16(float16x4_t(load_halves(address)))); }
inline Floats broadcast_f16(const void* address) {
  uint16_t half = 0;
  __builtin_memcpy(&half, address, sizeof half);
  return Floats(vcvt_f32_f16(float16x4_t(vdup_n_u16(half))));
}
inline Floats low_f16(Words words) { return Floats(vcvt_f32_f16(float16x4_t(vmovn_u32(uint32x4_t(words))))); }

inline void store_low_bytes(void* address, Words words) {
  const uint16x4_t halves = vmovn_u32(uint32x4_t(words));
  const uint32_t four = vget_lane_u32(uint32x2_t(vmovn_u16(vcombine_u16(halves, halves))), 0);
  __builtin_memcpy(address, &four, sizeof four);
}
inline void store_low_halves(void* address, Words words) {
  vst1_u8(static_cast<uint8_t*>(address), uint8x8_t(vmovn_u32(uint32x4_t(words))));
}
inline void store_f16(void* address, Floats values) {
  vst1_u8(static_cast<uint8_t*>(address), uint8x8_t(vcvt_f16_f32(float32x4_t(values))));
}

inline Words load_table(const void* sixteen_bytes) { return Words(load128(sixteen_bytes)); }
inline Words look_up_bytes(Words table, Words indices) {
  return Words(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
}
template <class Entry>
Words gather(const void* words, const std::byte* entries) {
  const auto at = [&](int lane) {
    Entry entry = 0;
    __builtin_memcpy(&entry, entries + 4 * lane, sizeof entry);
    uint32_t word = 0;
    __builtin_memcpy(&word, static_cast<const std::byte*>(words) + size_t{entry} * sizeof word, sizeof word);
    return word;
  };
  return Words{at(0), at(1), at(2), at(3)};
}

inline Ints add_pair_products(Ints sum, Ints left, Ints right) {
  const auto a = int16x8_t(left), b = int16x8_t(right);
  return sum + Ints(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}

inline Words load_strided(const std::byte* first, size_t /*stride*/) { return Words(load128(first)); }
inline Words zip_low(Words a, Words b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
inline Words zip_high(Words a, Words b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

inline void pin(Ints& value) { asm volatile("" : "+w"(value)); }
inline void prefetch_line(const void* address) { asm volatile("prfm pldl1keep, [%0]" : : "r"(address)); }

// Weights of fewer than 8 bits are the same numbers when taken as signed.
inline constexpr int kSignedOffset = 0;

// One load serves four steps, whose lanes the instruction must name as constants.
inline Ints dot(Ints sum, Words weights, const int8_t* activations, int step) {
  const int8x16_t four_steps = vld1q_s8(activations + step / 4 * 16);
  const auto before = int32x4_t(sum);
  const auto rows = int8x16_t(weights);
  return Ints(step % 4 == 0   ? vdotq_laneq_s32(before, rows, four_steps, 0)
              : step % 4 == 1 ? vdotq_laneq_s32(before, rows, four_steps, 1)
              : step % 4 == 2 ? vdotq_laneq_s32(before, rows, four_steps, 2)
                              : vdotq_laneq_s32(before, rows, four_steps, 3));
}

}  // namespace khipu::cpu::KHIPU_ISA

#ifdef __ARM_FEATURE_MATMUL_INT8
#include "compute/cpu/simd/dots/squares.h"
#else
#include "compute/cpu/simd/dots/fused.h"
#endif
