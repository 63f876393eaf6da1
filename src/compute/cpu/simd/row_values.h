// A vector of the values in a row of a float type or a cache type, with the bits of dequantize().
#pragma once

#include "compute/cpu/simd/vectors.h"
#include "compute/track.h"
#include "formats/codebooks.h"

namespace khipu::cpu::KHIPU_ISA {

// The quants of a block from `at` on. After the scale come the minimum and the fifth bits, in the types that have them.
template <TensorType Type>
Ints cache_quants(const std::byte* block, int at) {
  using enum TensorType;
  if constexpr (Type == kQ8_0) return widen_signed_bytes(block + 2 + at);
  constexpr int kNibbles = traits(Type).block_bytes - 16;
  Words quants = (widen_bytes(block + kNibbles + at % 16) >> (at / 16 * 4)) & 0xf;
  if constexpr (Type == kIQ4_NL) return Ints(look_up_bytes(load_table(&kIq4Values), quants) << 24) >> 24;
  if constexpr (Type == kQ5_0 || Type == kQ5_1) {
    quants |= ((Words(broadcast(load<int32_t>(block + kNibbles - 4))) >> Words(lane_numbers() + at)) & 1) << 4;
  }
  return Ints(quants) - (Type == kQ4_0 ? 8 : Type == kQ5_0 ? 16 : 0);
}

// From value `at` on, counted from `block`. For a quantised type it must be in that block.
template <TensorType Type>
Floats values_at(const std::byte* block, int at) {
  if constexpr (Type == TensorType::kF32) {
    return load<Floats>(block + 4 * at);
  } else if constexpr (!traits(Type).quantised()) {
    return Type == TensorType::kF16 ? load_f16(block + 2 * at) : load_bf16(block + 2 * at);
  } else {
    const Floats scaled = broadcast_f16(block) * to_floats(cache_quants<Type>(block, at));
    return traits(Type).has_mins ? scaled + broadcast_f16(block + 2) : scaled;
  }
}

// Calls visit.operator()<type>(), for one of kCacheTypes.
template <class Visit>
void with_cache_type(TensorType type, const Visit& visit) {
  [&]<size_t... Place>(std::index_sequence<Place...> /*places*/) {
    ((type == kCacheTypes[Place] ? visit.template operator()<kCacheTypes[Place]>() : void()), ...);
  }
  (std::make_index_sequence<sizeof kCacheTypes / sizeof *kCacheTypes>());
}

}  // namespace khipu::cpu::KHIPU_ISA
