// Stored keys and values as floats, for when many queries read them.
#include "compute/cpu/simd/parts.h"
#include "compute/cpu/simd/row_values.h"
#include "formats/blocks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

template <TensorType Type>
[[gnu::flatten]] void decode_runs(const std::byte* run, int count, int width, FloatRows result) {
  constexpr int kValues = traits(Type).quantised() ? traits(Type).block_values : kLanes;
  constexpr size_t kBytes = row_bytes(Type, kValues);
  for (int row = 0; row < count; ++row) {
    for (int column = 0; column < width; column += kValues, run += kBytes) {
      // After a store, the compiler would convert the scale again.
      Floats values[kValues / kLanes];
#pragma GCC unroll 8
      for (int at = 0; at < kValues; at += kLanes) values[at / kLanes] = values_at<Type>(run, at);
#pragma GCC unroll 8
      for (int at = 0; at < kValues; at += kLanes) store(result[row] + column + at, values[at / kLanes]);
    }
  }
}

}  // namespace

void decode_rows(TensorType type, const std::byte* rows, int count, int width, FloatRows result) {
  if (width % kLanes == 0) {
    return with_cache_type(type, [&]<TensorType Type>() { decode_runs<Type>(rows, count, width, result); });
  }
  for (int row = 0; row < count; ++row) {
    dequantize(type, rows + row * row_bytes(type, width), {result[row], static_cast<size_t>(width)});
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
