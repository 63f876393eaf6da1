// This folder is compiled once per instruction set, into the namespace that KHIPU_ISA names. A set supplies one short
// header in isa/: its vector types, its register budget, and the instructions that C++ operators on vectors do not
// give. That header also picks, from dots/, the way to multiply bytes.
//
// The linker keeps one copy of each inline function, and might keep one compiled here for a CPU that cannot run it. So
// code in this folder calls nothing from outside its namespace that could be left uninlined; a test checks the objects.
#pragma once

#include <cstring>
#include <utility>

#include KHIPU_ISA_HEADER
#include "compute/cpu/kernels.h"
#include "compute/math_constants.h"

namespace khipu::cpu::KHIPU_ISA {

// Vectors across a tile's rows, and across the partial sums of a row.
inline constexpr int kParts = kTileRows / kLanes;
static_assert(kTileRows == kSumLanes);

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store(void* address, const T& value) {
  std::memcpy(address, &value, sizeof value);
}

// The first `count` lanes; the others are zero.
inline Floats load_first(const float* address, int count) {
  Floats values{};
  std::memcpy(&values, address, count * sizeof(float));
  return values;
}

inline void store_first(float* address, Floats values, int count) {
  std::memcpy(address, &values, count * sizeof(float));
}

// body(index, lanes) over whole vectors and then the tail, which thus gets the very same arithmetic.
template <class Body>
[[gnu::flatten]] void for_vectors(int count, const Body& body) {
  int at = 0;
  for (; at + kLanes <= count; at += kLanes) body(at, kLanes);
  if (at < count) body(at, count - at);
}

// The same value, of which the compiler then knows nothing.
template <class T>
T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

inline int least(int a, int b) { return a < b ? a : b; }
inline int greatest(int a, int b) { return a > b ? a : b; }

inline Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
inline Floats load_bf16(const void* address) { return Floats(widen_halves(address) << 16); }

template <size_t... Lane>
Ints lane_numbers(std::index_sequence<Lane...> /*lanes*/) {
  return Ints{static_cast<int32_t>(Lane)...};
}
inline Ints lane_numbers() { return lane_numbers(std::make_index_sequence<kLanes>()); }

template <int Distance, class Vector, size_t... Lane>
Vector exchange_lanes(Vector values, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(values, values, (Lane ^ Distance)...);
}
// Lane i gets lane i ^ Distance.
template <int Distance, class Vector>
Vector exchange_lanes(Vector values) {
  return exchange_lanes<Distance>(values, std::make_index_sequence<kLanes>());
}

// Combines halves until every lane holds the result for all of them.
template <int Half = kLanes / 2, class Vector, class Combine>
Vector across_lanes(Vector values, const Combine& combine) {
  values = combine(values, exchange_lanes<Half>(values));
  if constexpr (Half > 1) return across_lanes<Half / 2>(values, combine);
  return values;
}

inline constexpr auto kPlus = [](auto a, auto b) { return a + b; };
inline constexpr auto kGreater = [](auto a, auto b) { return a > b ? a : b; };

// As in twins/twins.h.
inline float sum_by_halves(const Floats (&partial)[kParts]) {
  Floats sums[kParts];
  std::memcpy(sums, partial, sizeof sums);
#pragma GCC unroll 2
  for (int half = kParts / 2; half > 0; half /= 2) {
#pragma GCC unroll 2
    for (int part = 0; part < half; ++part) sums[part] += sums[part + half];
  }
  return across_lanes(sums[0], kPlus)[0];
}

inline Floats magnitudes(Floats x) { return Floats(Words(x) & 0x7fffffffU); }

// The highest power comes first.
template <size_t Terms>
Floats series(const float (&terms)[Terms], Floats x) {
  Floats sum = broadcast(terms[0]);
#pragma GCC unroll 8
  for (size_t term = 1; term < Terms; ++term) sum = fused(sum, x, broadcast(terms[term]));
  return sum;
}

// For x up to kExpHighest.
inline Floats uncapped_exponential(Floats x) {
  const Floats biased = fused(x, broadcast(kLog2E), broadcast(kRoundingBias));
  const Floats n = biased - kRoundingBias;
  const Floats r = fused(n, broadcast(-kLn2Low), fused(n, broadcast(-kLn2High), x));
  return x < kExpLowest ? Floats{} : series(kExpSeries, r) * Floats((Words(biased) + 127) << 23);
}

// As in compute/scalar_math.h.
inline Floats exponential(Floats x) { return uncapped_exponential(x > kExpHighest ? broadcast(kExpHighest) : x); }

// As in compute/scalar_math.h.
inline Floats hyperbolic_tangent(Floats x) {
  return magnitudes(x) < kTanhSeriesLimit ? series(kTanhSeries, x * x) * x : 1 - 2 / (exponential(x + x) + 1);
}

// Starts to fetch the line `ahead` bytes past `address`, which need not be memory of ours.
inline void prefetch(const void* address, intptr_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave an object
  prefetch_line(reinterpret_cast<const void*>(reinterpret_cast<intptr_t>(address) + ahead));
}

inline intptr_t distance(const void* from, const void* to) {
  return reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
}

}  // namespace khipu::cpu::KHIPU_ISA
