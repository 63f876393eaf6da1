#pragma once

#include <cstddef>

namespace khipu {

struct FloatRows {
  float* data = nullptr;
  size_t stride = 0;  // in floats

  constexpr float* operator[](size_t row) const { return data + row * stride; }
  constexpr FloatRows from_column(size_t column) const { return {data + column, stride}; }
};

}  // namespace khipu
