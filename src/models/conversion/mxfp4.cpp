#include "models/conversion/mxfp4.h"

#include "base/error.h"
#include "formats/blocks.h"
#include "formats/gguf.h"
#include "formats/printable.h"

namespace khipu {
namespace {

constexpr int kBlockValues = 32;
constexpr int kCodeBytes = kBlockValues / 2;

// A checkpoint's byte holds two neighbours, the first in its low half. GGUF's holds values i and i + 16.
void repack(const std::byte* codes, std::byte scale, std::byte* block) {
  const auto code = [codes](int index) { return (codes[index / 2] >> (index % 2 * 4)) & std::byte{15}; };
  block[0] = scale;
  for (int index = 0; index < kCodeBytes; ++index) block[1 + index] = code(index) | code(index + kCodeBytes) << 4;
}

TensorRows packed_rows(const CheckpointTensor& blocks, const CheckpointTensor& scales, int part, int parts) {
  const int64_t row_blocks = scales.shape.back();
  TensorRows rows(fmt::format("{}: tensor {}", blocks.source, printable(blocks.name)), scales.shape);
  rows.shape.back() *= kBlockValues;
  rows.shape[rows.shape.size() - 2] /= parts;
  rows.packed_type = TensorType::kMXFP4;
  rows.read_packed = [&blocks, &scales, row_blocks, part, parts](int64_t row, std::byte* packed) {
    const int64_t first = (row * parts + part) * row_blocks;
    for (int64_t block = first; block < first + row_blocks; ++block, packed += 1 + kCodeBytes) {
      repack(&blocks.bytes[block * kCodeBytes], scales.bytes[block], packed);
    }
  };
  rows.read = [read_packed = rows.read_packed](int64_t row, std::span<float> values) {
    std::vector<std::byte> packed(row_bytes(TensorType::kMXFP4, values.size()));
    read_packed(row, packed.data());
    dequantize(TensorType::kMXFP4, packed.data(), values);
  };
  if (blocks.in_mapped_file) rows.mapped = {blocks.bytes, scales.bytes};
  return rows;
}

[[noreturn]] void refuse(const CheckpointTensor& blocks, const CheckpointTensor& scales, const char* expected) {
  fail("{}: tensors {} ({} {}) and {} ({} {}) are not {}. Download the checkpoint again", blocks.source,
       printable(blocks.name), blocks.dtype, shape_text(blocks.shape), printable(scales.name), scales.dtype,
       shape_text(scales.shape), expected);
}

}  // namespace

TensorRows mxfp4_rows(const CheckpointTensor& blocks, const CheckpointTensor& scales, int part, int parts) {
  Shape expected = scales.shape;
  expected.push_back(kCodeBytes);
  if (blocks.dtype != "U8" || scales.dtype != "U8" || scales.shape.size() != 3 || scales.bytes.empty() ||
      scales.shape[1] % parts != 0 || blocks.shape != expected) {
    refuse(blocks, scales, "a stack of MXFP4 matrices");
  }
  return packed_rows(blocks, scales, part, parts);
}

TensorRows mxfp4_matrix(const CheckpointTensor& codes, const CheckpointTensor& scales) {
  if ((codes.dtype != "U8" && codes.dtype != "I8") || (scales.dtype != "U8" && scales.dtype != "F8_E8M0") ||
      scales.shape.size() != 2 || scales.bytes.empty() ||
      codes.shape != Shape{scales.shape[0], scales.shape[1] * kCodeBytes}) {
    refuse(codes, scales, "an MXFP4 matrix");
  }
  return packed_rows(codes, scales, 0, 1);
}

}  // namespace khipu
