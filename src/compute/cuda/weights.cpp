#include "compute/cuda/weights.h"

#include <cstring>

#include "base/mapping.h"
#include "compute/cuda/tasks/products.h"
#include "formats/codebooks.h"

namespace khipu::cuda {
namespace {

std::span<const std::byte> codebook_of(TensorType type) {
  const auto bytes = [](const auto& grid) { return std::span<const std::byte>(std::as_bytes(std::span(grid))); };
  using enum TensorType;
  switch (type) {  // clang-format off
    case kIQ1_S: case kIQ1_M: return bytes(kIq1Grid);
    case kIQ2_XXS: return bytes(kIq2XxsGrid);
    case kIQ2_XS: return bytes(kIq2XsGrid);
    case kIQ2_S: return bytes(kIq2SGrid);
    case kIQ3_XXS: return bytes(kIq3XxsGrid);
    case kIQ3_S: return bytes(kIq3SGrid);
    default: return {};
  }  // clang-format on
}

}  // namespace

const void* Weights::codebook(TensorType type) {
  const std::span<const std::byte> grid = codebook_of(type);
  return in_rows({TensorType::kF32, grid.data(), 1, static_cast<int>(grid.size() / sizeof(float))});
}

const std::byte* Weights::hold(const Matrix& matrix, bool tiled) {
  const std::byte*& copy = held_[{matrix.data, matrix.type, matrix.rows, matrix.columns, tiled}];
  if (copy != nullptr) return copy;
  copy = tiled ? copy_as_tiles(matrix) : arena_.hold_bytes(matrix.bytes());
  if (matrix.in_mapped_file && !arena_.only_counts()) release_file_pages(matrix.bytes());
  return copy;
}

const std::byte* Weights::copy_as_tiles(const Matrix& matrix) {
  constexpr size_t kPieceBytes = kMiB;  // so that it is still in the CPU's cache when the driver reads it
  const Chunks chunks = Chunks::of(traits(matrix.type));
  const size_t row_bytes = matrix.row_bytes(), chunk_bytes = chunks.row_bytes;
  const size_t tile_bytes = round_up(row_bytes, chunk_bytes) * kTileRows;
  const int tiles = divide_up(matrix.rows, kTileRows), piece_tiles = divide_up(kPieceBytes, tile_bytes);
  std::byte* copy = arena_.allocate(tiles * tile_bytes);
  std::vector<std::byte> piece;
  for (int first = 0; first < tiles && !arena_.only_counts(); first += piece_tiles) {
    piece.assign(std::min(piece_tiles, tiles - first) * tile_bytes, std::byte{0});
    for (int row = first * kTileRows; row < std::min((first + piece_tiles) * kTileRows, matrix.rows); ++row) {
      std::byte* to = &piece[(row / kTileRows - first) * tile_bytes + row % kTileRows * chunk_bytes];
      const std::byte* from = matrix.row(row);
      for (size_t at = 0; at < row_bytes; at += chunk_bytes) {
        std::memcpy(to + at * kTileRows, from + at, std::min(chunk_bytes, row_bytes - at));
      }
    }
    arena_.gpu().upload(copy + first * tile_bytes, piece);
  }
  return copy;
}

}  // namespace khipu::cuda
