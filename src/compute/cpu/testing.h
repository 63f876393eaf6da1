// For tests: every kernel set, and random operands.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "compute/cpu/kernels.h"
#include "formats/blocks.h"

namespace khipu::cpu {

KHIPU_DECLARE_KERNEL_SET(emulated_avxvnni)
KHIPU_DECLARE_KERNEL_SET(emulated_avx512)

// The vector kernels that this CPU runs, and emulations of the wider ones, so that those are tested on any machine.
inline std::vector<const Kernels*> vector_kernels() {
  std::vector<const Kernels*> sets = supported_kernels();
  sets.erase(sets.begin());
#if defined(__x86_64__)
  if (!sets.empty()) sets.insert(sets.end(), {&emulated_avxvnni::kernels(), &emulated_avx512::kernels()});
#endif
  return sets;
}

inline std::vector<float> random_floats(std::mt19937& random, size_t count, float deviation = 1) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// A matrix with its bytes.
struct OwnedMatrix {
  OwnedMatrix(TensorType type, int rows, int columns)
      : bytes(rows * row_bytes(type, columns)), view{type, bytes.data(), rows, columns} {}

  std::vector<std::byte> bytes;
  Matrix view;
};

// For the types that can be quantised.
inline OwnedMatrix random_matrix(std::mt19937& random, TensorType type, int rows, int columns) {
  OwnedMatrix matrix(type, rows, columns);
  quantize(type, random_floats(random, rows * columns, 1 / std::sqrt(static_cast<float>(columns))),
           matrix.bytes.data());
  return matrix;
}

inline testing::AssertionResult same_bits(const std::vector<float>& expected, const std::vector<float>& found) {
  if (expected.size() != found.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t index = 0; index < expected.size(); ++index) {
    if (std::isnan(expected[index]) ||
        std::bit_cast<uint32_t>(expected[index]) != std::bit_cast<uint32_t>(found[index])) {
      return testing::AssertionFailure() << "value " << index << " is " << found[index] << ", not " << expected[index];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace khipu::cpu
