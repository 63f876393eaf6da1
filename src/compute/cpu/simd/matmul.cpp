// Walks a task's weights for the kernels: straight from repacked tiles, or from the file through a small buffer.
#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

// Far enough to cover the latency of DRAM at full speed, near enough that little is fetched in vain at the end of a
// task.
constexpr intptr_t kPrefetchBytes = 8192;
constexpr int kMaxTiles = kMaxTaskRows / kTileRows;

// Hands out pieces of a task's tiles.
class Tiles {
 public:
  struct Piece {
    const std::byte* bytes;
    intptr_t prefetch_ahead;
  };

  // Pieces start at multiples of `piece_columns`, and have no more.
  Tiles(const MatmulTask& task, int piece_columns)
      : task_(task),
        row_bytes_(task.weights.row_bytes()),
        piece_columns_(piece_columns),
        piece_bytes_(row_bytes(task.weights.type, piece_columns)) {}

  int count() const { return (task_.weights.rows + kTileRows - 1) / kTileRows; }
  size_t tile_bytes() const { return row_bytes_ * kTileRows; }
  int columns_from(int column) const { return least(task_.weights.columns - column, piece_columns_); }

  // `buffer` is used if the weights are not repacked. `tiles_ahead` is how many tiles the caller walks side by side.
  Piece piece(int tile, int column, std::byte* buffer, int tiles_ahead) const {
    const size_t in_row = column / piece_columns_ * piece_bytes_;
    const size_t in_tiles = tile * tile_bytes() + in_row * kTileRows;
    const bool goes_on = task_.read_next == nullptr;
    const intptr_t to_next_tiles =
        goes_on ? static_cast<intptr_t>(tiles_ahead * tile_bytes()) : distance(task_.weights.data, task_.read_next);
    if (task_.tiles != nullptr) {
      return {task_.tiles + in_tiles, goes_on && tiles_ahead == 1 ? kPrefetchBytes : to_next_tiles};
    }
    const std::byte* rows = task_.weights.data + tile * tile_bytes();
    interleave({task_.weights.type, rows + in_row, row_bytes_, least(task_.weights.rows - tile * kTileRows, kTileRows),
                columns_from(column)},
               buffer);
    // 16 streams at once defeat the hardware's prefetcher, so the rows of the next tiles are fetched in file order.
    return {buffer, distance(buffer, task_.weights.data + in_tiles) + to_next_tiles};
  }

 private:
  const MatmulTask& task_;
  size_t row_bytes_;
  int piece_columns_;
  size_t piece_bytes_;
};

void multiply_float_weights(const MatmulTask& task) {
  constexpr int kColumns = 128;
  // From here on, converting 16-bit weights once costs less than converting them for each group of tokens.
  constexpr int kTokensToWiden = 128;
  const bool repacked = task.tiles != nullptr;
  const bool widens = repacked && task.weights.type != TensorType::kF32 && task.tokens >= kTokensToWiden;
  const TensorType type = widens ? TensorType::kF32 : task.weights.type;
  const size_t depth_stride = row_bytes(type, kTileRows);
  alignas(64) std::byte buffer[kMaxTiles][kColumns * kTileRows * sizeof(float)];
  const Tiles tiles(task, repacked ? kColumns : kColumns / 2);
  for (int column = 0; column < task.weights.columns; column += tiles.columns_from(column)) {
    const int depth = tiles.columns_from(column);
    const Tiles::Piece first = tiles.piece(0, column, buffer[0], tiles.count());
    for (int tile = 1; tile < tiles.count() && !repacked; ++tile) {
      const Tiles::Piece piece = tiles.piece(tile, column, buffer[tile], tiles.count());
      for (size_t at = 0; at < depth * depth_stride; at += 64) prefetch(piece.bytes + at, piece.prefetch_ahead);
    }
    for (int tile = 0; tile < tiles.count() && widens; ++tile) {
      decode_rows(task.weights.type, first.bytes + tile * tiles.tile_bytes(), 1, depth * kTileRows,
                  {reinterpret_cast<float*>(buffer[tile]), 0});
    }
    multiply_floats({.left = {task.input.data + column, task.input.stride},
                     .rows = task.tokens,
                     .depth = depth,
                     .right_type = type,
                     .right = widens ? buffer[0] : first.bytes,
                     .depth_stride = depth_stride,
                     .group_stride = repacked && !widens ? tiles.tile_bytes() : sizeof buffer[0],
                     .groups = tiles.count(),
                     .prefetch_ahead = !repacked ? first.prefetch_ahead : kPrefetchBytes / (widens ? 16 : 2),
                     .sums = {task.sums, kMaxTaskRows},
                     .from_zero = column == 0});
  }
}

// Room for a slice of a tile of any quantised type.
struct alignas(64) SliceBuffer {
  std::byte bytes[row_bytes(TensorType::kQ8_0, kSliceColumns) * kTileRows];
};

void multiply_tiles(const MatmulTask& task, void (*kernel)(const BlockProduct&)) {
  const int block_values = traits(task.weights.type).block_values;
  const Tiles tiles(task, task.tiles == nullptr ? kSliceColumns : task.weights.columns);
  SliceBuffer buffer;
  for (int tile = 0; tile < tiles.count(); ++tile) {
    for (int column = 0; column < task.weights.columns; column += tiles.columns_from(column)) {
      const Tiles::Piece piece = tiles.piece(tile, column, buffer.bytes, 1);
      kernel({.weights = piece.bytes,
              .blocks = tiles.columns_from(column) / block_values,
              .slices = task.slices + column / kSliceColumns * task.slice_stride,
              .slice_stride = task.slice_stride,
              .sums = task.sums + tile * kTileRows,
              .prefetch_ahead = piece.prefetch_ahead});
    }
  }
}

// The panels of one slice stay in the first-level cache while the tokens stream past them.
void multiply_panels(const MatmulTask& task, const BlockKernels& kernels) {
  const int block_values = traits(task.weights.type).block_values;
  const Tiles tiles(task, kSliceColumns);
  const int vectors = tiles.count() * kParts;
  SliceBuffer buffer;
  Panel panels[kMaxTiles * kParts];
  if (vectors % kPanelVectors != 0) panels[vectors] = {};
  for (int column = 0; column < task.weights.columns; column += kSliceColumns) {
    const int blocks = tiles.columns_from(column) / block_values;
    for (int tile = 0; tile < tiles.count(); ++tile) {
      const Tiles::Piece piece = tiles.piece(tile, column, buffer.bytes, tiles.count());
      kernels.make_panels(piece.bytes, blocks, piece.prefetch_ahead, panels + tile * kParts);
    }
    const ActivationSlice* slices = task.slices + column / kSliceColumns * task.slice_stride;
    for (int token = 0; token < task.tokens;) {
      const bool whole_group = task.tokens - token >= kPanelTokens - 1;
      for (int vector = 0; vector < vectors; vector += kPanelVectors) {
        (whole_group ? kernels.panels_by_group
                     : kernels.panels_by_pair)({.weights = reinterpret_cast<const std::byte*>(panels + vector),
                                                .blocks = blocks,
                                                .slices = slices + token,
                                                .slice_stride = 0,
                                                .sums = task.sums + token * kMaxTaskRows + vector * kLanes,
                                                .prefetch_ahead = 0});
      }
      token += whole_group ? kPanelTokens : 2;
    }
  }
}

const BlockKernels& kernels_for(TensorType type) {
  if (const BlockKernels* found = small_block_kernels(type)) return *found;
  if (const BlockKernels* found = super_block_kernels(type)) return *found;
  return *codebook_kernels(type);
}

}  // namespace

void multiply(const MatmulTask& task) {
  if (!traits(task.weights.type).quantised()) return multiply_float_weights(task);
  const BlockKernels& kernels = kernels_for(task.weights.type);
  const int size_class = task.tokens == 1 ? 0 : 32 - __builtin_clz(task.tokens - 1);
  const bool by_tiles = task.tokens <= kFewTokens && kernels.tile_by_tokens[size_class] != nullptr;
  std::memset(task.sums, 0, (by_tiles ? 1 << size_class : task.tokens + 1) * kMaxTaskRows * sizeof(float));
  by_tiles ? multiply_tiles(task, kernels.tile_by_tokens[size_class]) : multiply_panels(task, kernels);
}

}  // namespace khipu::cpu::KHIPU_ISA
