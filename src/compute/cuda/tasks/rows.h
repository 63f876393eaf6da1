// Work on each row by itself. A block takes one row through a list of these, so that a chain of ops is one launch.
#pragma once

#include <cstring>
#include <optional>

#include "compute/cuda/tasks/products.h"
#include "compute/cuda/tasks/tracks.h"
#include "compute/ops/channels.h"
#include "compute/ops/experts.h"
#include "compute/ops/streams.h"

namespace khipu::cuda {

inline constexpr int kRowThreads = 512;
// A warp sums a run of channels that is no wider than this. The order of a sum is part of the arithmetic.
inline constexpr int kWidestWarpRun = 256;

// `count` channels from each of `parts` equal parts.
struct CopyWork {
  FloatRows from, to;
  int count = 0;
  int parts = 1, from_period = 0, to_period = 0;
  // Each may be null.
  const int* from_rows = nullptr;
  const int* to_rows = nullptr;  // negative: the row is not copied
  const float* factors = nullptr;
};

// Each value of `right` serves `run` channels.
struct PairWork {
  bool multiplies = false;
  FloatRows left, right, result;
  int width = 0, run = 1;
};

struct ActivateWork {
  Activation activation = Activation::kSilu;
  FloatRows input, factors, result;  // there may be no factors
  int width = 0;
  float limit = 0;  // see GatedLinear
};

struct NormWork {
  FloatRows input, result;
  int runs = 0, run_width = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;
  int weight_period = 0;  // 0 if the runs share their weights
  float epsilon = 0;
  bool centred = false;
};

struct StatisticWork {
  Statistic op;
  FloatRows input, result;
  int part_width = 0;
};

struct MixStreamsWork {
  FloatRows input, weights, result;  // without weights, the mean
  int from = 0, to = 0, width = 0;
};

struct SinkhornWork {
  Sinkhorn op;
  FloatRows logits, result;
};

struct AnglesWork {
  const int* positions = nullptr;
  int offset = 0;
  const float* frequencies = nullptr;
  int pairs = 0;
  float magnitude = 1;
  FloatRows result;
};

struct RopeWork {
  FloatRows input, angles, result;
  int width = 0, head_width = 0, first_channel = 0, pairs = 0;
  bool adjacent = false;
};

// Rows of a table, side by side.
struct LookupWork {
  const std::byte* table = nullptr;
  TensorType type = TensorType::kF32;
  const void* codebook = nullptr;
  size_t row_bytes = 0;
  int columns = 0;
  const int* rows = nullptr;  // [row][count]; negative for zeros
  int count = 1;
  float factor = 1;
  FloatRows result;
};

// Overwrites the rows whose embedding is not null.
struct GivenWork {
  const float* const* embeddings = nullptr;
  int width = 0;
  FloatRows result;
};

struct StoreWork {
  TrackView track;
  const TokenPlace* places = nullptr;
  FloatRows keys, values;
};

struct RecallWork {
  TrackView track;
  const TokenPlace* places = nullptr;
  FloatRows result;
};

struct PoolWork {
  TrackView track;
  const TokenPlace* places = nullptr;
  int group = 0, width = 0;
  bool gated = false, overlaps = false;
  const float* biases = nullptr;
  FloatRows result;
};

// Each of the row's `parts` is rounded on its own, into memory of its own.
struct RoundWork {
  FloatRows input;
  int columns = 0;  // of a part
  int parts = 1;
  RoundedRows result;
  int part_rows = 0;  // between parts; a multiple of kTileTokens
};

// See Routing.
struct RouteWork {
  static constexpr int kMaxExperts = 2048;

  FloatRows logits;
  int experts = 0, used = 0, groups = 1, groups_used = 1;
  Routing::Scores scores = Routing::Scores::kSoftmax;
  bool renormalise = false;
  const float* selection_bias = nullptr;
  const float* factors = nullptr;
  const int* given = nullptr;  // [row][used], if the tokens choose
  int* chosen = nullptr;       // [row][used]
  float* weights = nullptr;
};

// Sums the results of a token's experts.
struct MixExpertsWork {
  FloatRows results;
  const int* row_of_choice = nullptr;
  const float* weights = nullptr;  // null: all 1
  int used = 0, width = 0;
  FloatRows result;
};

// clang-format off
#define KHIPU_ROW_WORK(WORK)                                                                                   \
  WORK(Copy) WORK(Pair) WORK(Activate) WORK(Norm) WORK(Statistic) WORK(MixStreams) WORK(Sinkhorn) WORK(Angles) \
  WORK(Rope) WORK(Lookup) WORK(Given) WORK(Store) WORK(Recall) WORK(Pool) WORK(Round) WORK(Route) WORK(MixExperts)
// clang-format on

// Any one of them.
struct RowWork {
#define KHIPU_WORK_KIND(Name) k##Name,
  enum class Kind { KHIPU_ROW_WORK(KHIPU_WORK_KIND) } kind;
#undef KHIPU_WORK_KIND
  alignas(8) std::byte bytes[120] = {};

#define KHIPU_WORK_CONSTRUCTOR(Name)                      \
  RowWork(const Name##Work& work) : kind(Kind::k##Name) { \
    static_assert(sizeof work <= sizeof bytes);           \
    std::memcpy(bytes, &work, sizeof work);               \
  }
  KHIPU_ROW_WORK(KHIPU_WORK_CONSTRUCTOR)
#undef KHIPU_WORK_CONSTRUCTOR

  template <class Work>
  std::optional<Work> as() const {
    Work work;
    if (RowWork(work).kind != kind) return std::nullopt;
    std::memcpy(static_cast<void*>(&work), bytes, sizeof work);
    return work;
  }
};

// The rows that a launch's blocks take.
struct RowChoice {
  const int* tokens = nullptr;  // their count
  int rows_per_token = 1;
  const int* rows = nullptr;  // null: the blocks' own numbers

  constexpr int row_of(int block) const { return rows == nullptr ? block : rows[block]; }
};

// The grid is (row).
struct RowsTask {
  static constexpr const char* kName = "rows";
  static constexpr int kMaxWork = 32;
  // For sums, and for routing's scores, merits, groups and choices.
  static constexpr int kScratchBytes = 4 * RouteWork::kMaxExperts * 4;
  static constexpr int kSharedBytes = kScratchBytes + kMaxWork * sizeof(RowWork);

  RowChoice choice;
  const RowWork* work = nullptr;
  int work_count = 0;
};

// Copies to or from the host, with enough blocks to fill the bus. The grid is (row, piece).
struct TransferTask {
  static constexpr const char* kName = "transfer";
  static constexpr int kPieceColumns = 2048;

  FloatRows from, to;
  int width = 0;
  const int* rows = nullptr;  // their count
};

}  // namespace khipu::cuda
