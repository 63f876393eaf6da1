// The element types of GGUF tensors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace khipu {

// The values are the ids in the file.
enum class TensorType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kNVFP4 = 40,
};

// I32. It can be stored, but it is no weight type, and has no traits.
inline constexpr auto kIntegerTensor = static_cast<TensorType>(26);

struct TypeTraits {
  TensorType type;
  std::string_view name;  // as llama.cpp's tools print it: "Q4_K"
  int block_values;
  int block_bytes;
  // The shape of a quantised block as integers (see blocks.h). Zero for the float types.
  int span = 0;   // values that share a float scale
  int group = 0;  // values that share an integer sub-scale; equal to `span` where there are no sub-scales
  bool has_mins = false;

  constexpr bool quantised() const { return span != 0; }
};

inline constexpr TypeTraits kTensorTypes[] = {
    {TensorType::kF32, "F32", 1, 4},
    {TensorType::kF16, "F16", 1, 2},
    {TensorType::kBF16, "BF16", 1, 2},
    {TensorType::kQ8_0, "Q8_0", 32, 34, 32, 32},
    {TensorType::kQ4_0, "Q4_0", 32, 18, 32, 32},
    {TensorType::kQ4_1, "Q4_1", 32, 20, 32, 32, true},
    {TensorType::kQ5_0, "Q5_0", 32, 22, 32, 32},
    {TensorType::kQ5_1, "Q5_1", 32, 24, 32, 32, true},
    {TensorType::kIQ4_NL, "IQ4_NL", 32, 18, 32, 32},
    {TensorType::kMXFP4, "MXFP4", 32, 17, 32, 32},
    {TensorType::kNVFP4, "NVFP4", 64, 36, 16, 16},
    {TensorType::kQ2_K, "Q2_K", 256, 84, 256, 16, true},
    {TensorType::kQ3_K, "Q3_K", 256, 110, 256, 16},
    {TensorType::kQ4_K, "Q4_K", 256, 144, 256, 32, true},
    {TensorType::kQ5_K, "Q5_K", 256, 176, 256, 32, true},
    {TensorType::kQ6_K, "Q6_K", 256, 210, 256, 16},
    {TensorType::kIQ4_XS, "IQ4_XS", 256, 136, 256, 32},
    {TensorType::kIQ1_S, "IQ1_S", 256, 50, 256, 32},
    {TensorType::kIQ1_M, "IQ1_M", 256, 56, 256, 16},
    {TensorType::kIQ2_XXS, "IQ2_XXS", 256, 66, 256, 32},
    {TensorType::kIQ2_XS, "IQ2_XS", 256, 74, 256, 16},
    {TensorType::kIQ2_S, "IQ2_S", 256, 82, 256, 16},
    {TensorType::kIQ3_XXS, "IQ3_XXS", 256, 98, 256, 32},
    {TensorType::kIQ3_S, "IQ3_S", 256, 110, 256, 32},
    {TensorType::kTQ1_0, "TQ1_0", 256, 54, 256, 256},
    {TensorType::kTQ2_0, "TQ2_0", 256, 66, 256, 256},
};

// Null for an id that khipu does not know.
constexpr const TypeTraits* find_traits(TensorType type) {
  for (const TypeTraits& known : kTensorTypes) {
    if (known.type == type) return &known;
  }
  return nullptr;
}

// Kernels ask for traits in their inner loops, so this is a look-up rather than a search.
inline constexpr auto kTraitsIndexById = [] {
  std::array<uint8_t, 64> indices{};
  for (size_t index = 0; index < std::size(kTensorTypes); ++index) {
    indices[static_cast<size_t>(kTensorTypes[index].type)] = static_cast<uint8_t>(index);
  }
  return indices;
}();

constexpr const TypeTraits& traits(TensorType type) {
  return kTensorTypes[kTraitsIndexById[static_cast<size_t>(type)]];
}

// `values` must be whole blocks.
constexpr size_t row_bytes(TensorType type, size_t values) {
  return values / traits(type).block_values * traits(type).block_bytes;
}

// By name, in any case.
std::optional<TensorType> parse_tensor_type(std::string_view name);

// A view of consecutive rows of one type.
struct Matrix {
  TensorType type = TensorType::kF32;
  const std::byte* data = nullptr;
  int rows = 0;
  int columns = 0;
  bool in_mapped_file = false;  // so its pages may be released, and come back when read

  size_t row_bytes() const { return khipu::row_bytes(type, columns); }
  std::span<const std::byte> bytes() const { return {data, row_bytes() * rows}; }
  const std::byte* row(int index) const { return data + row_bytes() * index; }
  Matrix slice_rows(int first, int count) const { return {type, row(first), count, columns, in_mapped_file}; }
};

}  // namespace khipu
