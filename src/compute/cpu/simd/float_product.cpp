// The one float kernel: float weights, attention scores and attention's weighted values all run on it.
#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

constexpr int kMaxRows = 6;

template <TensorType Type>
Floats load_as_floats(const std::byte* address) {
  if constexpr (Type == TensorType::kF16) return load_f16(address);
  if constexpr (Type == TensorType::kBF16) return load_bf16(address);
  return load<Floats>(address);
}

template <TensorType Type, int Rows, int Vectors>
void multiply_tile(const FloatProduct& product, int first_row, int first_group) {
  constexpr size_t kVectorBytes = row_bytes(Type, kLanes);
  const float* left = product.left[first_row];
  const std::byte* right = product.right + first_group * product.group_stride;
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
      const std::byte* group = right + v / kParts * product.group_stride;
      if (v % kParts == 0) prefetch(group, product.prefetch_ahead);
      columns[v] = load_as_floats<Type>(group + v % kParts * kVectorBytes);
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

template <TensorType Type, int Rows = kMaxRows>
void multiply_rows(const FloatProduct& product, int row = 0) {
  for (; row + Rows <= product.rows; row += Rows) multiply_groups<Type, Rows>(product, row);
  if constexpr (Rows > 1) {
    if (row < product.rows) multiply_rows<Type, Rows - 1>(product, row);
  }
}

}  // namespace

void multiply_floats(const FloatProduct& product) {
  if (product.right_type == TensorType::kF16) return multiply_rows<TensorType::kF16>(product);
  if (product.right_type == TensorType::kBF16) return multiply_rows<TensorType::kBF16>(product);
  multiply_rows<TensorType::kF32>(product);
}

}  // namespace khipu::cpu::KHIPU_ISA
