// Matrix products. Weights are the first operand of an MMA, and tokens its second, eight at a time.
#pragma once

#include <algorithm>
#include <string>

#include "base/bytes.h"
#include "compute/float_rows.h"
#include "formats/tensor_type.h"

namespace khipu::cuda {

inline constexpr int kTileRows = 16;
inline constexpr int kTileTokens = 8;
// Four lanes take a run of 32 columns each.
inline constexpr int kStepColumns = 128;
// A tile of tokens in one step, as 16-bit floats of [octet of the run][token][run][8]: the order in which lanes load.
inline constexpr int kStepTokenBytes = kTileTokens * kStepColumns * 2;
// A row is summed in up to so many segments, which are then added in order.
inline constexpr int kMaxSegments = 8;

// A matrix lies as [tile of rows][chunk][row][the chunk's blocks, as in the file], and zeros fill it up. So a warp's
// weights are one aligned stream, whatever the size of a block.
struct Chunks {
  int steps = 0;  // in one
  int row_bytes = 0;

  static constexpr Chunks of(const TypeTraits& type) {
    const int columns = type.block_values > kStepColumns ? type.block_values : kStepColumns;
    return {columns / kStepColumns, columns / type.block_values * type.block_bytes};
  }
  constexpr int tile_bytes() const { return kTileRows * row_bytes; }
};

// These get kernels of their own. The others share one, which asks for the type as it goes.
inline constexpr TensorType kPopularTypes[] = {TensorType::kF16,  TensorType::kBF16, TensorType::kQ8_0,
                                               TensorType::kQ4_0, TensorType::kQ4_K, TensorType::kQ5_K,
                                               TensorType::kQ6_K, TensorType::kMXFP4};

// Tokens as a product reads them. A row is scaled by a power of two before it is rounded, so that none overflows.
struct RoundedRows {
  std::byte* halves = nullptr;  // [tile of tokens][step][kStepTokenBytes]
  float* factors = nullptr;     // that undo each row's scaling
};

struct MatrixView {
  const std::byte* data = nullptr;
  const float* bias = nullptr;  // may be null
  int rows = 0;                 // 0: there is nothing to do
  float factor = 1;             // of an adapter's change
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

// Matrices of one type and row length. The grid is (batch, rows, product).
struct ProductTask {
  enum class Kind {
    kFloats,  // row after row, in full precision: F32, and adapters
    kEight,   // for 8 tokens, with a warp for each segment
    kThirtyTwo,
    kTiled  // for 64 tokens, with a warp for each 32 rows
  };

  const MatrixView* matrices = nullptr;  // [expert][product]
  const ProductEnds* ends = nullptr;
  int products = 0;
  const int* count = nullptr;      // of the batches if there are any, else of the tokens
  const Batch* batches = nullptr;  // null: the tokens in order, for expert 0
  TensorType type = TensorType::kF32;
  const void* codebook = nullptr;
  Chunks chunks;
  int columns = 0;

  // If set, a result is added to what is there, times this scale of its token and its matrix's factor.
  const float* scales = nullptr;
  int scale_stride = 0;
  const int* token_of_row = nullptr;  // null: they are the same

  constexpr int steps() const { return divide_up(columns, kStepColumns); }
  // Even, so that a segment is whole chunks.
  constexpr int segment_steps() const { return 2 * divide_up(steps(), 2 * kMaxSegments); }

  static constexpr int batch_tokens(Kind kind) { return kind == Kind::kTiled ? 64 : kind == Kind::kThirtyTwo ? 32 : 8; }
  static constexpr int block_rows(Kind kind) { return kind == Kind::kTiled ? 128 : kind == Kind::kFloats ? 8 : 16; }
  // Two chunks, or the sums that the warp leaves in their place.
  constexpr int segment_bytes(Kind kind) const {
    return std::max(2 * chunks.tile_bytes(), kTileRows * batch_tokens(kind) * 4);
  }
  // Two steps of tokens, and two chunks of each tile.
  constexpr int shared_bytes(Kind kind) const {
    if (kind != Kind::kTiled) return kind == Kind::kFloats ? 0 : kMaxSegments * segment_bytes(kind);
    return 2 * (batch_tokens(kind) / kTileTokens * kStepTokenBytes + block_rows(kind) * chunks.row_bytes);
  }

  static std::string kernel_name(Kind kind, TensorType type) {
    if (kind == Kind::kFloats) return "product of floats";
    const bool popular = std::find(std::begin(kPopularTypes), std::end(kPopularTypes), type) != std::end(kPopularTypes);
    return "product of " + std::string(popular ? traits(type).name : "any type") + " by " +
           std::to_string(batch_tokens(kind));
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
