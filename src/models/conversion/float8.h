// Checkpoints' matrices of 8-bit floats (E4M3), with a scale for each block of rows and columns.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/safetensors.h"

namespace khipu {

class Float8Reader {
 public:
  // For a matrix, or a stack of them, that has `scales`. Throws if the two do not fit together.
  explicit Float8Reader(const CheckpointTensor& tensor);

  // Values number first, first + step, and so on.
  void read(int64_t first, int64_t step, std::span<float> values) const;

 private:
  struct Axis {
    int64_t size = 0;
    int64_t blocks = 1;
    int block_bits = 0;  // a block is 2^bits long, and the last may be shorter
  };

  float scale(int64_t row, int64_t column) const;

  std::span<const std::byte> codes_;
  std::span<const std::byte> scales_;     // read in place: an n-gram table has billions
  std::optional<TensorType> scale_type_;  // none for powers of two, each a byte with a bias of 127
  Axis rows_, columns_;                   // of one matrix
};

}  // namespace khipu
