// The one float kernel: float weights, attention scores and attention's weighted values all run on it.
#include "compute/cpu/simd/parts.h"
#include "compute/cpu/simd/row_values.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

constexpr int kMaxRows = 6;

template <TensorType Type, int Rows, int Vectors>
[[gnu::flatten]] void multiply_tile(const FloatProduct& product, int first_row, int first_group) {
  // A quantised block holds two groups, and a tile of several groups starts at an even one.
  constexpr int kBlockGroups = traits(Type).quantised() ? 2 : 1;
  constexpr int kBlockVectors = kBlockGroups * kParts;
  const int first_value = Vectors < kBlockVectors ? first_group % kBlockGroups * kTileRows : 0;
  const float* left = product.left[first_row];
  const std::byte* right = product.right + first_group / kBlockGroups * product.group_stride;
  const FloatRows result{product.sums[first_row] + first_group * kTileRows, product.sums.stride};
  Floats sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] =
        product.from_zero ? Floats{} : load<Floats>(result[i / Vectors] + i % Vectors * kLanes);
  }
  for (int d = 0; d < product.depth; ++d, right += product.depth_stride) {
    Floats columns[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const std::byte* block = right + v / kBlockVectors * product.group_stride;
      if (v % kBlockVectors == 0) prefetch(block, product.prefetch_ahead);
      columns[v] = values_at<Type>(block, first_value + v % kBlockVectors * kLanes);
    }
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const Floats factor = broadcast(left[row * product.left.stride + d]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[row][v] = fused(factor, columns[v], sums[row][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i)
    store(result[i / Vectors] + i % Vectors * kLanes, sums[i / Vectors][i % Vectors]);
}

// The widest tiles that the registers hold, then narrower ones for the groups that are left.
template <TensorType Type, int Rows, int Vectors = (4 * Rows <= kAccumulators ? 4 : 2)>
void multiply_groups(const FloatProduct& product, int first_row, int group = 0) {
  for (; group + Vectors / kParts <= product.groups; group += Vectors / kParts) {
    multiply_tile<Type, Rows, Vectors>(product, first_row, group);
  }
  if constexpr (Vectors > kParts) multiply_groups<Type, Rows, Vectors / 2>(product, first_row, group);
}

template <TensorType Type, int Rows = (traits(Type).quantised() ? kQuantisedRows : kMaxRows)>
void multiply_rows(const FloatProduct& product, int row = 0) {
  for (; row + Rows <= product.rows; row += Rows) multiply_groups<Type, Rows>(product, row);
  if constexpr (Rows > 1) {
    if (row < product.rows) multiply_rows<Type, traits(Type).quantised() ? Rows / 2 : Rows - 1>(product, row);
  }
}

}  // namespace

void multiply_floats(const FloatProduct& product) {
  with_cache_type(product.right_type, [&]<TensorType Type>() { multiply_rows<Type>(product); });
}

}  // namespace khipu::cpu::KHIPU_ISA
