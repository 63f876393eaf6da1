#include "models/conversion/rows.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/float16.h"
#include "formats/blocks.h"
#include "formats/gguf.h"
#include "formats/printable.h"

namespace khipu {
namespace {

[[noreturn]] void fail_shape(const TensorRows& rows, const std::string& expected) {
  fail("{} has shape {}, but config.json calls for {}. Download the checkpoint again", rows.origin,
       shape_text(rows.shape), expected);
}

float element(const Matrix& matrix, size_t index) {
  if (matrix.type == TensorType::kF32) return load_unaligned<float>(matrix.data + index * sizeof(float));
  const auto bits = load_unaligned<uint16_t>(matrix.data + index * sizeof(uint16_t));
  return matrix.type == TensorType::kF16 ? f16_to_float(bits) : bf16_to_float(bits);
}

// Sees the first axis as [outer][first][second][inner], and swaps the two in the middle.
struct Swap {
  int64_t first = 0;
  int64_t second = 0;
  int64_t inner = 0;

  int64_t source_of(int64_t index) const {
    const int64_t within = index / inner % (first * second);
    return index + (within % first * second + within / first - within) * inner;
  }
};

TensorRows swapped(TensorRows rows, const Swap& swap) {
  if (rows.shape.size() == 2) {
    rows.read = [read = rows.read, swap](int64_t row, std::span<float> values) { read(swap.source_of(row), values); };
    return rows;
  }
  rows.read = [read = rows.read, swap](int64_t row, std::span<float> values) {
    std::vector<float> source(values.size());
    read(row, source);
    for (int64_t index = 0; index < std::ssize(values); ++index) values[index] = source[swap.source_of(index)];
  };
  return rows;
}

// The length of each of `runs` equal runs of a matrix's rows or a bias's values.
int64_t run_length(const TensorRows& rows, int64_t runs) {
  if (rows.shape.empty() || rows.shape.size() > 2 || rows.shape[0] % runs != 0) {
    fail_shape(rows, fmt::format("a multiple of {} rows", runs));
  }
  return rows.shape[0] / runs;
}

}  // namespace

TensorRows vector_rows(std::vector<float> values) {
  TensorRows rows{.shape = {std::ssize(values)}};
  rows.read = [all = std::move(values)](int64_t /*row*/, std::span<float> row) { std::ranges::copy(all, row.begin()); };
  return rows;
}

TensorRows stacked(std::vector<TensorRows> matrices) {
  const TensorRows& first = matrices.front();
  if (first.shape.size() != 2) fail_shape(first, "a matrix");
  TensorRows stack{.origin = first.origin, .shape = {std::ssize(matrices), first.shape[0], first.shape[1]}};
  for (const TensorRows& matrix : matrices) {
    if (matrix.shape != first.shape) fail_shape(matrix, shape_text(first.shape));
    stack.mapped.insert(stack.mapped.end(), matrix.mapped.begin(), matrix.mapped.end());
  }
  stack.read = [height = stack.shape[1], parts = std::move(matrices)](int64_t row, std::span<float> values) {
    parts[row / height].read(row % height, values);
  };
  return stack;
}

TensorRows unchanged(const CheckpointTensor& tensor) {
  TensorRows rows{.origin = fmt::format("{}: tensor {}", tensor.source, printable(tensor.name)), .shape = tensor.shape};
  rows.read = [matrix = tensor.matrix()](int64_t row, std::span<float> values) {
    dequantize(matrix.type, matrix.row(static_cast<int>(row)), values);
  };
  if (tensor.in_mapped_file) rows.mapped = {tensor.bytes};
  return rows;
}

TensorRows transposed(const CheckpointTensor& tensor) {
  TensorRows rows = unchanged(tensor);
  if (rows.shape.size() == 1) return rows;
  if (rows.shape.size() != 2) fail_shape(rows, "a matrix");
  std::swap(rows.shape[0], rows.shape[1]);
  rows.read = [matrix = tensor.matrix()](int64_t column, std::span<float> values) {
    for (size_t row = 0; row < values.size(); ++row) values[row] = element(matrix, row * matrix.columns + column);
  };
  return rows;
}

Transform pair_adjacent(int heads) {
  return [heads](const CheckpointTensor& tensor) {
    const TensorRows rows = unchanged(tensor);
    return swapped(rows, {.first = 2, .second = run_length(rows, int64_t{heads} * 2), .inner = 1});
  };
}

Transform group_by_part(int heads, int parts) {
  return [heads, parts](const CheckpointTensor& tensor) {
    const TensorRows rows = unchanged(tensor);
    return swapped(rows, {.first = heads, .second = parts, .inner = run_length(rows, int64_t{heads} * parts)});
  };
}

Transform part_of_each(int part, int parts) {
  return [part, parts](const CheckpointTensor& tensor) {
    TensorRows rows = unchanged(tensor);
    if (rows.shape.size() != 3 || rows.shape[1] % parts != 0) {
      fail_shape(rows, fmt::format("a stack of matrices in {} parts", parts));
    }
    const int64_t height = rows.shape[1] /= parts;
    rows.read = [read = rows.read, height, part, parts](int64_t row, std::span<float> values) {
      read((row / height * parts + part) * height + row % height, values);
    };
    return rows;
  };
}

}  // namespace khipu
