// Tensors on their way from a checkpoint to a GGUF file. Each is a recipe for any one row, so nothing is held whole.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "formats/safetensors.h"

namespace khipu {

struct TensorRows {
  TensorRows(std::string from, std::vector<int64_t> sizes) : origin(std::move(from)), shape(std::move(sizes)) {}
  TensorRows(const CheckpointTensor& tensor);  // NOLINT(google-explicit-constructor): the same tensor

  std::string origin;          // "FILE: tensor NAME", for errors
  std::vector<int64_t> shape;  // in PyTorch's order, the row length last
  // Rows are counted over all other axes. Called from several threads at once.
  std::function<void(int64_t row, std::span<float> values)> read;
  std::vector<std::span<const std::byte>> mapped;  // the parts of mapped files that it reads
  const CheckpointTensor* stored = nullptr;        // set for as long as the values and their order are that tensor's

  // Set if the source holds the rows in a block type of GGUF's. No transform may follow, as none would change these.
  std::function<void(int64_t row, std::byte* packed)> read_packed;
  TensorType packed_type = TensorType::kF32;
};

// A table of integers, which is written as I32 whatever the file's type.
TensorRows integer_rows(const CheckpointTensor& tensor);
// A vector that the importer has computed.
TensorRows vector_rows(std::vector<float> values);

// Tensors of one shape, as a tensor with a new first axis.
TensorRows stacked(std::vector<TensorRows> parts);

// Two matrices of as many rows, as one whose rows are those of the first and then the second.
TensorRows side_by_side(TensorRows left, TensorRows right);
// Tensors end to end along their first axis.
TensorRows joined(std::vector<TensorRows> parts);

// Each throws if the tensor's shape does not allow it. An axis counts from the first, or from -1 for the last, so what
// reorders a matrix's rows does the same to its bias's values.
using Transform = std::function<TensorRows(TensorRows rows)>;

inline TensorRows unchanged(TensorRows rows) { return rows; }
Transform chain(std::vector<Transform> steps);

Transform each_value(std::function<float(float)> function);
Transform plus(float term);
Transform times(float factor);
TensorRows negative_exp(TensorRows rows);

// The same values in the same order. One size may be -1, for what the others leave.
Transform reshaped(std::vector<int64_t> shape);
// Without its axes of size 1.
TensorRows squeezed(TensorRows rows);

// Swaps the last two axes; a bias passes unchanged. Nothing but `reshaped` may come before it.
TensorRows transposed(TensorRows rows);

struct Picking {
  int axis = 0;
  int64_t from = 0;   // the size that the axis must have
  int64_t count = 0;  // the size that it gets; 0: the same
};

// Any selection or permutation along an axis. `source_of` gives each new index its old one, or -1 for zeros.
Transform picked(Picking picking, std::function<int64_t(int64_t index)> source_of);
Transform sliced(int axis, int64_t first, int64_t count);

// Within each head, moves the channels that turn together from the two halves to neighbouring rows.
Transform pair_adjacent(int heads);

// From [heads][parts] to [parts][heads]: each head's query, key and value become all queries, keys and then values.
Transform group_by_part(int heads, int parts);

// From each matrix of a stack, one of `parts` equal runs of rows.
Transform part_of_each(int part, int parts);

}  // namespace khipu
