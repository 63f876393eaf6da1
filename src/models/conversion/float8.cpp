#include "models/conversion/float8.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/blocks.h"
#include "formats/gguf.h"
#include "formats/printable.h"

namespace khipu {
namespace {

// A sign, four bits of exponent with a bias of 7, and three of fraction. There is no infinity, and one NaN of each
// sign.
const std::array<float, 256>& values_by_code() {
  static const std::array<float, 256> kValues = [] {
    std::array<float, 256> values{};
    for (int code = 0; code < 128; ++code) {
      const int significand = (code & 7) + (code < 8 ? 0 : 8);
      values[code] = code == 127 ? NAN : std::ldexp(static_cast<float>(significand), std::max(code >> 3, 1) - 10);
      values[code + 128] = -values[code];
    }
    return values;
  }();
  return kValues;
}

}  // namespace

Float8Reader::Float8Reader(const CheckpointTensor& tensor) : codes_(tensor.bytes), scales_(tensor.scales->bytes) {
  if (tensor.scales->dtype != "F8_E8M0" && tensor.scales->dtype != "U8") scale_type_ = tensor.scales->matrix().type;
  const Shape& shape = tensor.shape;
  const Shape blocks =
      scales_.size() == (scale_type_ ? row_bytes(*scale_type_, 1) : 1) ? Shape(shape.size(), 1) : tensor.scales->shape;
  const auto refuse = [&] {
    fail("{}: tensor {} has shape {}, which its scales of shape {} do not fit. Download the checkpoint again",
         tensor.source, printable(tensor.name), shape_text(shape), shape_text(tensor.scales->shape));
  };
  if (codes_.empty() || scales_.empty() || shape.size() < 2 || blocks.size() != shape.size() ||
      !std::equal(shape.begin(), shape.end() - 2, blocks.begin())) {
    refuse();
  }
  // Only one power of two gives a particular number of blocks, unless that number is 1.
  const auto axis = [&](size_t index) {
    const uint64_t length = std::bit_ceil<uint64_t>(divide_up(shape[index], blocks[index]));
    if (divide_up(shape[index], static_cast<int64_t>(length)) != blocks[index]) refuse();
    return Axis{shape[index], blocks[index], std::countr_zero(length)};
  };
  rows_ = axis(shape.size() - 2);
  columns_ = axis(shape.size() - 1);
}

float Float8Reader::scale(int64_t row, int64_t column) const {
  const int64_t block_row = row / rows_.size * rows_.blocks + (row % rows_.size >> rows_.block_bits);
  const int64_t index = block_row * columns_.blocks + (column >> columns_.block_bits);
  if (!scale_type_) return std::ldexp(1.0F, std::to_integer<int>(scales_[index]) - 127);
  float value = 0;
  dequantize(*scale_type_, &scales_[row_bytes(*scale_type_, index)], {&value, 1});
  return value;
}

void Float8Reader::read(int64_t first, int64_t step, std::span<float> values) const {
  const std::array<float, 256>& decoded = values_by_code();
  int64_t factor_end = 0;  // it serves the values before this one
  float factor = 0;
  for (float& value : values) {
    if (first >= factor_end) {
      const int64_t column = first % columns_.size;
      factor = scale(first / columns_.size, column);
      factor_end =
          first - column + std::min(((column >> columns_.block_bits) + 1) << columns_.block_bits, columns_.size);
    }
    value = decoded[std::to_integer<int>(codes_[first])] * factor;
    first += step;
  }
}

}  // namespace khipu
