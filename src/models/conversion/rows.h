// Tensors on their way from a checkpoint to a GGUF file. Each is a recipe for any one row, so nothing is held whole.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "formats/safetensors.h"

namespace khipu {

struct TensorRows {
  std::string origin;          // "FILE: tensor NAME", for errors
  std::vector<int64_t> shape;  // in PyTorch's order, the row length last
  // Rows are counted over all other axes. Called from several threads at once.
  std::function<void(int64_t row, std::span<float> values)> read;
  std::vector<std::span<const std::byte>> mapped;  // the parts of mapped files that it reads
};

// A vector that the importer has computed.
TensorRows vector_rows(std::vector<float> values);

// Matrices of one shape, as a tensor with one more axis.
TensorRows stacked(std::vector<TensorRows> matrices);

// Each throws if the tensor's shape does not allow it. Those that reorder rows do the same to a bias's values.
using Transform = std::function<TensorRows(const CheckpointTensor& tensor)>;

TensorRows unchanged(const CheckpointTensor& tensor);

// A matrix that is stored as [inputs][outputs]. A bias passes unchanged.
TensorRows transposed(const CheckpointTensor& tensor);

// Within each head, moves the channels that turn together from the two halves to neighbouring rows.
Transform pair_adjacent(int heads);

// From [heads][parts] to [parts][heads]: each head's query, key and value become all queries, keys and then values.
Transform group_by_part(int heads, int parts);

// From each matrix of a stack, one of `parts` equal runs of rows.
Transform part_of_each(int part, int parts);

}  // namespace khipu
