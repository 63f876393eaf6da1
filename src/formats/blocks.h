// What the bytes of each tensor type mean.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "formats/tensor_type.h"

namespace khipu {

// Any quantised block as integers, which is how a matrix product reads it. With the `span` and `group` of the type's
// traits, value i is
//
//   scales[i / span] * sub_scales[i / group] * quants[i]  -  min_scale * sub_mins[i / group]
//
// Sub-scales are 1 where `group == span`. The second term exists only with `has_mins`; Q4_1 and Q5_1 have a sub-min of
// 1 and the negated stored minimum. Fractions of a format are moved into the scale, by a power of two:
//   IQ1_S, IQ1_M           quants 8 * grid +- 1, sub-scales 2s + 1, scale d / 8
//   IQ2_XXS, _XS, _S       sub-scales 2s + 1, scale d / 8
//   IQ3_XXS; IQ3_S         sub-scales 2s + 1, scale d / 4; d
//   MXFP4, NVFP4           quants twice the 4-bit float, scale half the stored one
struct IntegerBlock {
  std::array<int8_t, 256> quants;
  std::array<int16_t, 16> sub_scales;
  std::array<int16_t, 16> sub_mins;
  std::array<float, 4> scales;
  float min_scale;
};

// One block of a quantised type. Entries past the type's block are left alone.
void unpack_block(TensorType type, const std::byte* block, IntegerBlock& unpacked);

// Any type. `values` must be whole blocks. A quantised value is (scale * sub_scale) * quant, less (min_scale * sub_min)
// where there are mins, with each operation rounded to float.
void dequantize(TensorType type, const std::byte* blocks, std::span<float> values);

// The float types, the cache types (Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL), and Q4_K, Q5_K, Q6_K and IQ4_XS.
bool can_quantize(TensorType type);

// `values` must be whole blocks. Each block depends on its own values only. It does not allocate or throw.
void quantize(TensorType type, std::span<const float> values, std::byte* blocks);
// The same for keys and values. There Q8_0 uses all its 256 levels, as the smaller types do. The kernels for weights do
// not take -128.
void quantize_for_cache(TensorType type, std::span<const float> values, std::byte* blocks);

}  // namespace khipu
