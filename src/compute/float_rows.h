#pragma once

#include <cstddef>

namespace khipu {

struct FloatRows {
  float* data = nullptr;
  size_t stride = 0;  // in floats

  float* operator[](size_t row) const { return data + row * stride; }
};

}  // namespace khipu
