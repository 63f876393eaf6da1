// Matrix products.
#pragma once

#include <string>

#include "base/bytes.h"
#include "compute/cuda/tasks/gating.h"
#include "compute/cuda/tasks/tiles.h"
#include "compute/float_rows.h"

namespace khipu::cuda {

// A row is summed in up to so many segments, which are then added in order.
inline constexpr int kMaxSegments = 8;

struct MatrixView {
  const std::byte* data = nullptr;
  const float* bias = nullptr;        // may be null
  const float* gated_bias = nullptr;  // the same, for the rows that a gate multiplies
  int rows = 0;                       // of the result; 0: there is nothing to do
  float factor = 1;                   // of an adapter's change
};

// Where one of a launch's products reads and writes.
struct ProductEnds {
  RoundedRows rounded;
  FloatRows input;  // for float weights
  FloatRows result;
};

// Tokens that one block takes.
struct Batch {
  int expert = 0;
  int first = 0;  // a multiple of kTileTokens
  int count = 0;
};

// What a block takes. Each shape is a kernel.
struct BlockShape {
  int tokens = 0;
  int tiles = 0;  // of rows

  constexpr bool streams() const { return RoundedRows::are_few(tokens); }
};

// A warp for each segment. A second tile would halve the reading of tokens, but is slower on an H100.
inline constexpr BlockShape kStreamedShape = {8, 1};
// A warp for each tile.
inline constexpr BlockShape kTiledShapes[] = {{32, 4}, {64, 8}, {128, 8}};
// Cards with less shared memory than this go without the last of them.
inline constexpr int kSharedBytesForWidest = 160 * 1024;

// Matrices of one type and row length. The grid is (batch, rows, product).
struct ProductTask {
  // Float weights lie row after row, and keep full precision: F32, and adapters.
  static constexpr const char* kFloatsName = "product of floats";
  static constexpr int kFloatRows = 8, kFloatTokens = 8, kFloatThreads = 256;
  static constexpr int kFloatSharedBytes = 2 * kFloatThreads * 4;
  static constexpr int kMaxSlots = 8, kGateBytes = 2 * kMaxSlots * 8;

  const MatrixView* matrices = nullptr;  // [expert][product]
  const ProductEnds* ends = nullptr;
  int products = 0;
  const int* count = nullptr;      // of the batches if there are any, else of the tokens
  const Batch* batches = nullptr;  // null: the tokens in order, for expert 0
  TensorType type = TensorType::kF32;
  const void* codebook = nullptr;
  Chunks chunks;
  int columns = 0;
  // If it applies, a tile has eight rows of a gate, and then the eight that they multiply.
  Gating gating;

  // Shared memory is a ring of slots: each has a chunk for streaming warps, and a step of tokens for tiled ones, which
  // fetch so many steps ahead.
  int slots = 0, lookahead = 0;

  // If set, a result is added to what is there, times this scale of its token and its matrix's factor.
  const float* scales = nullptr;
  int scale_stride = 0;
  const int* token_of_row = nullptr;  // null: they are the same

  constexpr int steps() const { return divide_up(columns, kStepColumns); }
  // Even, so that a segment is whole chunks.
  constexpr int segment_steps() const { return 2 * divide_up(steps(), 2 * kMaxSegments); }
  constexpr int segments() const { return divide_up(steps(), segment_steps()); }
  constexpr int tile_results() const { return gating.applies ? kTileRows / 2 : kTileRows; }

  // A streaming warp's slots, or the sums that it leaves in their place.
  constexpr int segment_bytes() const { return std::max(slots * chunks.tile_bytes(), kTileRows * kTileTokens * 4); }
  // A tiled warp keeps its chunks in a ring of its own.
  constexpr int chunk_slots() const { return divide_up(lookahead, chunks.steps) + 1; }
  constexpr int shared_bytes(BlockShape shape) const {
    if (shape.streams()) return segments() * segment_bytes();
    return slots * shape.tokens / kTileTokens * kStepTokenBytes + shape.tiles * chunk_slots() * chunks.tile_bytes() +
           kGateBytes;
  }

  static std::string kernel_name(BlockShape shape, TensorType type) {
    return "product of " + std::string(is_popular(type) ? traits(type).name : "any type") + ", " +
           std::to_string(shape.tiles * kTileRows) + " rows by " + std::to_string(shape.tokens);
  }
};

// Sorts the tokens' choices by expert, in one block. Each expert's rows start a tile.
struct GroupingTask {
  static constexpr const char* kName = "grouping by expert";

  const int* tokens = nullptr;  // their count
  int used = 0;
  int experts = 0;
  const int* chosen = nullptr;  // [token][used]
  const float* weights = nullptr;

  int* row_of_choice = nullptr;
  int* token_of_row = nullptr;
  float* weight_of_row = nullptr;
  // Two lists, for products that take different numbers of tokens to a block.
  struct Batches {
    int tokens = 0;
    Batch* all = nullptr;
    int* count = nullptr;
  } batches[2];

  constexpr int shared_bytes() const { return (experts + 3) * 4; }
};

}  // namespace khipu::cuda
