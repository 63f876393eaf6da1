#include "models/conversion/rows.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "base/float16.h"
#include "formats/blocks.h"
#include "formats/gguf.h"
#include "formats/printable.h"
#include "models/conversion/float8.h"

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

// Reads the tensor's values number first, first + step, and so on.
std::function<void(int64_t first, int64_t step, std::span<float>)> strided_reader(const CheckpointTensor& tensor) {
  if (tensor.scales != nullptr) return std::bind_front(&Float8Reader::read, std::make_shared<Float8Reader>(tensor));
  return [matrix = tensor.matrix()](int64_t first, int64_t step, std::span<float> values) {
    for (size_t index = 0; index < values.size(); ++index) values[index] = element(matrix, first + index * step);
  };
}

int64_t product(std::span<const int64_t> sizes) {
  int64_t all = 1;
  for (const int64_t size : sizes) all *= size;
  return all;
}

int64_t row_length(const TensorRows& rows) { return rows.shape.empty() ? 1 : rows.shape.back(); }

size_t axis_index(const TensorRows& rows, int axis) {
  const int64_t index = axis < 0 ? axis + std::ssize(rows.shape) : axis;
  if (index < 0 || index >= std::ssize(rows.shape)) fail_shape(rows, "more axes");
  return index;
}

// Fills `values` from the tensor's value number `first` on, whichever rows those lie in.
void read_run(const TensorRows& rows, int64_t first, std::span<float> values) {
  const int64_t length = row_length(rows);
  if (first % length == 0 && std::ssize(values) == length) return rows.read(first / length, values);
  std::vector<float> row(length);
  for (int64_t done = 0; done < std::ssize(values);) {
    const int64_t column = (first + done) % length;
    const int64_t count = std::min(length - column, std::ssize(values) - done);
    rows.read((first + done) / length, row);
    std::copy_n(row.begin() + column, count, values.begin() + done);
    done += count;
  }
}

// Sees the first axis as [outer][first][second][inner], and swaps the two in the middle.
TensorRows swapped(const TensorRows& rows, int64_t first, int64_t second, int64_t inner) {
  return picked({.from = rows.shape[0]}, [=](int64_t index) {
    const int64_t within = index / inner % (first * second);
    return index + (within % first * second + within / first - within) * inner;
  })(rows);
}

// The length of each of `runs` equal runs of a matrix's rows or a bias's values.
int64_t run_length(const TensorRows& rows, int64_t runs) {
  if (rows.shape.empty() || rows.shape.size() > 2 || rows.shape[0] % runs != 0) {
    fail_shape(rows, fmt::format("a multiple of {} rows", runs));
  }
  return rows.shape[0] / runs;
}

}  // namespace

TensorRows::TensorRows(const CheckpointTensor& tensor)
    : origin(fmt::format("{}: tensor {}", tensor.source, printable(tensor.name))),
      shape(tensor.shape),
      stored(&tensor) {
  if (tensor.in_mapped_file) mapped = {tensor.bytes};
  if (tensor.scales != nullptr) {
    read = [strided = strided_reader(tensor)](int64_t row, std::span<float> values) {
      strided(row * std::ssize(values), 1, values);
    };
    return;
  }
  read = [matrix = tensor.matrix()](int64_t row, std::span<float> values) {
    dequantize(matrix.type, matrix.row(static_cast<int>(row)), values);
  };
}

TensorRows integer_rows(const CheckpointTensor& tensor) {
  TensorRows rows(fmt::format("{}: tensor {}", tensor.source, printable(tensor.name)), tensor.shape);
  const auto integers = std::make_shared<const std::vector<int64_t>>(tensor.integers());
  if (integers->empty() || !std::ranges::all_of(*integers, std::in_range<int32_t, int64_t>)) {
    fail("{} should hold 32-bit integers. Download the checkpoint again", rows.origin);
  }
  const int64_t length = row_length(rows);
  rows.read = [integers, length](int64_t row, std::span<float> values) {
    for (int64_t at = 0; at < length; ++at) values[at] = static_cast<float>((*integers)[row * length + at]);
  };
  rows.packed_type = kIntegerTensor;
  rows.read_packed = [integers, length](int64_t row, std::byte* packed) {
    for (int64_t at = 0; at < length; ++at) {
      store_unaligned(packed + at * sizeof(int32_t), static_cast<int32_t>((*integers)[row * length + at]));
    }
  };
  return rows;
}

TensorRows vector_rows(std::vector<float> values) {
  TensorRows rows("", {std::ssize(values)});
  rows.read = [all = std::move(values)](int64_t /*row*/, std::span<float> row) { std::ranges::copy(all, row.begin()); };
  return rows;
}

TensorRows stacked(std::vector<TensorRows> parts) {
  const std::vector<int64_t> shape = parts.front().shape;
  for (TensorRows& part : parts) {
    if (part.shape != shape) fail_shape(part, shape_text(shape));
    part.shape.insert(part.shape.begin(), 1);
  }
  TensorRows whole = joined(parts);
  if (!std::ranges::all_of(parts, [](const TensorRows& part) { return bool(part.read_packed); })) return whole;
  whole.packed_type = parts.front().packed_type;
  whole.read_packed = [all = std::move(parts), rows = product(shape) / shape.back()](int64_t row, std::byte* packed) {
    all[row / rows].read_packed(row % rows, packed);
  };
  return whole;
}

TensorRows side_by_side(TensorRows left, TensorRows right) {
  if (left.shape.size() != 2) fail_shape(left, "a matrix");
  if (right.shape.size() != 2 || right.shape[0] != left.shape[0])
    fail_shape(right, "as many rows as " + shape_text(left.shape));
  TensorRows whole(left.origin, {left.shape[0], left.shape[1] + right.shape[1]});
  whole.mapped = left.mapped;
  whole.mapped.insert(whole.mapped.end(), right.mapped.begin(), right.mapped.end());
  whole.read = [first = std::move(left), second = std::move(right)](int64_t row, std::span<float> values) {
    first.read(row, values.first(first.shape[1]));
    second.read(row, values.subspan(first.shape[1]));
  };
  return whole;
}

TensorRows joined(std::vector<TensorRows> parts) {
  TensorRows whole(parts.front().origin, parts.front().shape);
  whole.shape[axis_index(whole, 0)] = 0;
  std::vector<int64_t> starts;  // in values
  for (const TensorRows& part : parts) {
    if (part.shape.size() != whole.shape.size() ||
        !std::equal(part.shape.begin() + 1, part.shape.end(), whole.shape.begin() + 1)) {
      fail_shape(part, "the same rows as " + shape_text(parts.front().shape));
    }
    starts.push_back(product(whole.shape));
    whole.shape[0] += part.shape[0];
    whole.mapped.insert(whole.mapped.end(), part.mapped.begin(), part.mapped.end());
  }
  whole.read = [starts, all = std::move(parts)](int64_t row, std::span<float> values) {
    // A row lies in one part, unless the parts are vectors.
    for (int64_t done = 0; done < std::ssize(values);) {
      const int64_t first = row * std::ssize(values) + done;
      const int64_t index = std::ranges::upper_bound(starts, first) - starts.begin() - 1;
      const int64_t length = row_length(all[index]);
      all[index].read((first - starts[index]) / length, values.subspan(done, length));
      done += length;
    }
  };
  return whole;
}

Transform chain(std::vector<Transform> steps) {
  return [all = std::move(steps)](TensorRows rows) {
    for (const Transform& step : all) rows = step(std::move(rows));
    return rows;
  };
}

Transform each_value(std::function<float(float)> function) {
  return [apply = std::move(function)](TensorRows rows) {
    rows.stored = nullptr;
    rows.read = [read = rows.read, apply](int64_t row, std::span<float> values) {
      read(row, values);
      for (float& value : values) value = apply(value);
    };
    return rows;
  };
}

Transform plus(float term) {
  return each_value([term](float value) { return value + term; });
}

Transform times(float factor) {
  return each_value([factor](float value) { return value * factor; });
}

TensorRows negative_exp(TensorRows rows) {
  return each_value([](float value) { return static_cast<float>(-std::exp(double{value})); })(std::move(rows));
}

Transform reshaped(std::vector<int64_t> shape) {
  return [wanted = std::move(shape)](const TensorRows& source) {
    // By division, as the product of a config's sizes could overflow.
    int64_t left = product(source.shape);
    for (const int64_t size : wanted) {
      if (size == 0 || left % size != 0) fail_shape(source, shape_text(wanted));
      left /= std::abs(size);
    }
    TensorRows rows = source;
    rows.shape = wanted;
    if (const auto open = std::ranges::find(rows.shape, -1); open != rows.shape.end()) *open = std::exchange(left, 1);
    if (left != 1) fail_shape(source, shape_text(wanted));
    rows.read = [source](int64_t row, std::span<float> values) { read_run(source, row * std::ssize(values), values); };
    return rows;
  };
}

TensorRows squeezed(TensorRows rows) {
  std::vector<int64_t> shape = rows.shape;
  std::erase(shape, 1);
  if (shape.empty()) shape = {1};
  return reshaped(shape)(std::move(rows));
}

TensorRows transposed(TensorRows rows) {
  if (rows.shape.size() == 1) return rows;
  if (rows.stored == nullptr) fail("{} cannot be transposed once its values have been changed", rows.origin);
  const size_t height_axis = axis_index(rows, -2);
  const int64_t width = rows.shape.back();
  std::swap(rows.shape[height_axis], rows.shape.back());
  rows.read = [read = strided_reader(*rows.stored), width](int64_t row, std::span<float> values) {
    read(row / width * width * std::ssize(values) + row % width, width, values);
  };
  rows.stored = nullptr;
  return rows;
}

Transform picked(Picking picking, std::function<int64_t(int64_t index)> source_of) {
  return [picking, source = std::move(source_of)](TensorRows rows) {
    const size_t axis = axis_index(rows, picking.axis);
    const int64_t from = picking.from;
    const int64_t count = picking.count > 0 ? picking.count : from;
    if (rows.shape[axis] != from) fail_shape(rows, fmt::format("a size of {} on axis {}", from, axis));
    for (int64_t index = 0; index < count; ++index) {
      if (source(index) >= from) fail_shape(rows, fmt::format("a size over {} on axis {}", source(index), axis));
    }
    rows.shape[axis] = count;
    rows.stored = nullptr;
    if (axis + 1 == rows.shape.size()) {
      rows.read = [read = rows.read, source, from](int64_t row, std::span<float> values) {
        std::vector<float> all(from);
        read(row, all);
        for (int64_t index = 0; index < std::ssize(values); ++index) {
          const int64_t old = source(index);
          values[index] = old < 0 ? 0 : all[old];
        }
      };
      return rows;
    }
    const int64_t inner = product(std::span(rows.shape).subspan(axis + 1)) / row_length(rows);  // rows for each index
    rows.read = [read = rows.read, source, from, count, inner](int64_t row, std::span<float> values) {
      const int64_t old = source(row / inner % count);
      if (old < 0) return std::fill(values.begin(), values.end(), 0.0F);
      read((row / inner / count * from + old) * inner + row % inner, values);
    };
    return rows;
  };
}

Transform sliced(int axis, int64_t first, int64_t count) {
  return [=](const TensorRows& rows) {
    const int64_t size = rows.shape[axis_index(rows, axis)];
    return picked({axis, size, count}, [first](int64_t index) { return first + index; })(rows);
  };
}

Transform pair_adjacent(int heads) {
  return [heads](const TensorRows& rows) {
    return swapped(rows, /*first=*/2, /*second=*/run_length(rows, int64_t{heads} * 2), /*inner=*/1);
  };
}

Transform group_by_part(int heads, int parts) {
  return [heads, parts](const TensorRows& rows) {
    return swapped(rows, /*first=*/heads, /*second=*/parts, /*inner=*/run_length(rows, int64_t{heads} * parts));
  };
}

Transform part_of_each(int part, int parts) {
  return [part, parts](const TensorRows& rows) {
    if (rows.shape.size() != 3 || rows.shape[1] % parts != 0) {
      fail_shape(rows, fmt::format("a stack of matrices in {} parts", parts));
    }
    return sliced(1, part * (rows.shape[1] / parts), rows.shape[1] / parts)(rows);
  };
}

}  // namespace khipu
