// Stored rows, as kernels find them.
#pragma once

#include <cstddef>

#include "base/memory_layout.h"
#include "formats/tensor_type.h"

namespace khipu::cuda {

// A sequence's pages of one table, in this GPU's memory.
using Pages = std::byte* const*;

// As Track lays a page out, with keys in rows.
struct TrackView {
  size_t offset = 0;  // in this GPU's part of a page
  size_t head_bytes = 0, head_key_bytes = 0;
  int key_bytes = 0, value_bytes = 0;
  int heads = 0, key_width = 0, value_width = 0;
  TensorType key_type = TensorType::kF32, value_type = TensorType::kF32;
  int stride = 1;
  bool values_in_keys = false;

  struct Row {
    std::byte* key = nullptr;
    std::byte* value = nullptr;
  };

  constexpr Row stored_by(Pages pages, int head, int token) const {
    std::byte* start = pages[token / kPageRows] + offset + head * head_bytes;
    const int row = stride == 1 ? token % kPageRows : token % kPageRows / stride;
    std::byte* key = start + row * key_bytes;
    return {key, values_in_keys ? key : start + head_key_bytes + row * value_bytes};
  }
  constexpr Row row(Pages pages, int head, int row) const { return stored_by(pages, head, (row + 1) * stride - 1); }
};

// A token in its sequence.
struct TokenPlace {
  Pages pages = nullptr;
  int row = 0;
};

}  // namespace khipu::cuda
