#include "compute/cuda/weights.h"

#include <cstring>

#include "base/bytes.h"
#include "base/mapping.h"
#include "compute/cuda/tasks/tiles.h"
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

void put_in_chunk(Chunks chunks, int row, const std::byte* from, std::byte* chunk) {
  if (chunks.order == Chunks::Order::kRuns) {
    const int pieces = chunks.run_pieces(), scale_bytes = chunks.scale_bytes();
    for (int place = row * kStepRuns; place < (row + 1) * kStepRuns; ++place) {
      std::byte* scale = chunk + pieces * Chunks::kPiecesApart + place * scale_bytes;
      if (scale_bytes > 0) scale[0] = from[0], scale[scale_bytes - 1] = from[scale_bytes - 1];
      from += scale_bytes;
      for (int piece = 0; piece < pieces; ++piece, from += 16)
        std::memcpy(chunk + piece * Chunks::kPiecesApart + 16 * place, from, 16);
    }
    return;
  }
  const int kept = chunks.row_bytes - (chunks.order == Chunks::Order::kScalesLast ? 2 : 0);
  std::memcpy(chunk + row * kept, from, kept);
  if (kept < chunks.row_bytes) std::memcpy(chunk + kTileRows * kept + 2 * row, from + kept, 2);
}

void put_in_tile(Chunks chunks, int row, std::span<const std::byte> bytes, std::byte* tile) {
  for (; std::ssize(bytes) >= chunks.row_bytes; bytes = bytes.subspan(chunks.row_bytes), tile += chunks.tile_bytes())
    put_in_chunk(chunks, row, bytes.data(), tile);
  if (bytes.empty()) return;
  std::vector<std::byte> filled_up(chunks.row_bytes);
  std::ranges::copy(bytes, filled_up.begin());
  put_in_chunk(chunks, row, filled_up.data(), tile);
}

}  // namespace

const void* Weights::codebook(TensorType type) {
  const std::span<const std::byte> grid = codebook_of(type);
  return in_rows({TensorType::kF32, grid.data(), 1, static_cast<int>(grid.size() / sizeof(float))});
}

const std::byte* Weights::hold(const Matrix& matrix, bool tiled, const Matrix* gated) {
  const std::byte*& copy =
      held_[{matrix.data, gated == nullptr ? nullptr : gated->data, matrix.type, matrix.rows, matrix.columns, tiled}];
  if (copy != nullptr) return copy;
  copy = tiled ? copy_as_tiles(matrix, gated) : arena_.hold_bytes(matrix.bytes());
  for (const Matrix* source : {&matrix, gated}) {
    if (source != nullptr && source->in_mapped_file && !arena_.only_counts()) release_file_pages(source->bytes());
  }
  return copy;
}

const std::byte* Weights::copy_as_tiles(const Matrix& matrix, const Matrix* gated) {
  constexpr size_t kPieceBytes = kMiB;  // so that it is still in the CPU's cache when the driver reads it
  const Chunks chunks = Chunks::of(traits(matrix.type));
  const size_t row_bytes = matrix.row_bytes(), tile_bytes = round_up<size_t>(row_bytes, chunks.row_bytes) * kTileRows;
  const int own_rows = gated == nullptr ? kTileRows : kTileRows / 2;
  const int tiles = divide_up(matrix.rows, own_rows), piece_tiles = divide_up(kPieceBytes, tile_bytes);
  std::byte* copy = arena_.allocate(tiles * tile_bytes);
  std::vector<std::byte> piece;
  for (int first = 0; first < tiles && !arena_.only_counts(); first += piece_tiles) {
    piece.assign(std::min(piece_tiles, tiles - first) * tile_bytes, std::byte{0});
    for (int row = first * own_rows; row < std::min((first + piece_tiles) * own_rows, matrix.rows); ++row) {
      std::byte* tile = &piece[(row / own_rows - first) * tile_bytes];
      put_in_tile(chunks, row % own_rows, {matrix.row(row), row_bytes}, tile);
      if (gated != nullptr) put_in_tile(chunks, own_rows + row % own_rows, {gated->row(row), row_bytes}, tile);
    }
    arena_.gpu().upload(copy + first * tile_bytes, piece);
  }
  return copy;
}

}  // namespace khipu::cuda
