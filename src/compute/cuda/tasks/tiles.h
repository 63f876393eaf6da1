// How weights and tokens lie for the tensor cores. Weights are the first operand of an MMA, and tokens its second.
#pragma once

#include <algorithm>
#include <cstddef>

#include "formats/tensor_type.h"

namespace khipu::cuda {

inline constexpr int kTileRows = 16;
inline constexpr int kTileTokens = 8;
// An MMA may take its 16 columns in any order. So in a step, each of four lanes gives the values of a run of its own.
inline constexpr int kRunValues = 32, kStepRuns = 4, kStepColumns = kStepRuns * kRunValues;
inline constexpr int kStepTokenBytes = kTileTokens * kStepColumns * 2;

// These get kernels of their own. The others share one, which asks for the type as it goes.
inline constexpr TensorType kPopularTypes[] = {TensorType::kF16,  TensorType::kBF16, TensorType::kQ8_0,
                                               TensorType::kQ4_0, TensorType::kQ4_K, TensorType::kQ5_K,
                                               TensorType::kQ6_K, TensorType::kMXFP4};
constexpr bool is_popular(TensorType type) { return std::ranges::count(kPopularTypes, type) > 0; }

// A matrix lies as [tile of rows][chunk], and zeros fill it up. So a warp's weights are one aligned stream, whatever
// the size of a block. A chunk has some steps of the tile's rows, in an order that lets lanes load 16 bytes at a time.
struct Chunks {
  enum class Order {
    kRows,        // [row][its blocks, as in the file]
    kScalesLast,  // the same, but the two bytes that end each block come after all the rest
    kRuns         // [16 bytes of a run's quants][row][run], and then [row][run][the bytes before its quants]
  };

  int steps = 0;  // in one
  int row_bytes = 0;
  Order order = Order::kRows;

  static constexpr Chunks of(const TypeTraits& type) {
    const int columns = type.block_values > kStepColumns ? type.block_values : kStepColumns;
    const Order order = type.type == TensorType::kQ6_K                             ? Order::kScalesLast
                        : is_popular(type.type) && type.block_values <= kRunValues ? Order::kRuns
                                                                                   : Order::kRows;
    return {columns / kStepColumns, columns / type.block_values * type.block_bytes, order};
  }
  constexpr int tile_bytes() const { return kTileRows * row_bytes; }

  // For kRuns.
  static constexpr int kPiecesApart = kTileRows * kStepRuns * 16;
  constexpr int run_pieces() const { return row_bytes / kStepRuns / 16; }
  constexpr int scale_bytes() const { return row_bytes / kStepRuns % 16; }
};

// Tokens as a product reads them. A row is scaled by a power of two before it is rounded, so that none overflows.
struct RoundedRows {
  std::byte* halves = nullptr;  // [step][tile of tokens][kStepTokenBytes]
  float* factors = nullptr;     // that undo each row's scaling
  int tiles = 0;                // that there is room for
  const int* tokens = nullptr;  // their count in the step

  constexpr std::byte* tile_at(int step, int row) const {
    return halves + (static_cast<size_t>(step) * tiles + row / kTileTokens) * kStepTokenBytes;
  }
  constexpr RoundedRows from_row(int row) const { return {tile_at(0, row), factors + row, tiles, tokens}; }

  // Steps of a few tokens go to the kernel that streams weights, and all others to the tiled one.
  static constexpr bool are_few(int tokens) { return tokens <= kTileTokens; }
  // Where a pair of a run's values lies in its tile. Streaming lanes load four pairs at once, straight from the cache.
  // Tiles have the 128-byte swizzle that wgmma reads, which also spreads ldmatrix over the banks.
  static constexpr int place_of(bool few, int token, int run, int pair) {
    return few ? pair / 4 * 512 + token * 64 + run * 16 + pair % 4 * 4
               : pair / 8 * 1024 + token * 128 + (pair % 8 ^ token) * 16 + run * 4;
  }
};

}  // namespace khipu::cuda
