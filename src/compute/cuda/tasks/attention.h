// Attention and the choice of its rows.
#pragma once

#include <string>

#include "base/bytes.h"
#include "compute/cuda/tasks/tiles.h"
#include "compute/cuda/tasks/tracks.h"
#include "compute/float_rows.h"
#include "compute/ops/selection.h"

namespace khipu::cuda {

// What one token may read.
struct Sight {
  Pages pages = nullptr;
  Pages recent_pages = nullptr;
  const int* positions = nullptr;  // of the rows; null unless distances count
  int position = 0;
  int first = 0, end = 0;
  int recent_first = 0, recent_end = 0;
};

// Queries that share a head of the track and their rows. Query q is head q % group of token q / group.
struct QueryTile {
  int first = 0, count = 0;
};

// A softmax over some of a query's rows, not yet divided by its total.
struct alignas(8) SoftmaxPart {
  float maximum = 0, total = 0;
};

// Three kernels take it:
//   in tiles   (tile, track head and slab of value channels, split), with MMAs on 16-bit floats. It leaves parts
//   merge      (token, kMergeColumns of the result), which follows that
//   plain      (token, query head, run of 32 value channels), in full precision and at any width
struct AttentionTask {
  static constexpr const char* kMergeName = "attention's merge";
  static constexpr const char* kPlainName = "plain attention";
  static std::string tiled_name(int slab) { return "attention in tiles, by " + std::to_string(slab); }

  // Both lie at fixed row numbers, and are part of the arithmetic.
  static constexpr int kTileKeys = 32, kSegmentRows = 256;
  static constexpr int kMergeColumns = 2 * kStepColumns;
  static constexpr int kPlainSharedBytes = 32 * 33 * 4;

  TrackView track, recent;
  const int* tokens = nullptr;  // their count
  const Sight* sights = nullptr;
  int heads = 0;
  FloatRows queries, result;
  // The merge fills these too, unless they are null. A mean of 16-bit floats needs no scaling.
  RoundedRows rounded;

  float scale = 1, soft_cap = 0;
  const float* slopes = nullptr;  // each of these may be null: see Attend
  const float* sinks = nullptr;
  const float* biases = nullptr;
  int bias_reach = 0;

  // See Gathering.
  bool gathers = false, tail = false;
  FloatRows lists;
  int list_count = 1, list_length = 0, run = 1;

  const int* tile_count = nullptr;
  const QueryTile* tiles = nullptr;
  int tile_queries = 0;  // the most in one: 16, 32 or 64
  int slab = 0;          // value channels that a block takes: 64, 128 or 256
  int slots = 2;         // for tiles of keys and values in shared memory

  // Where there is room, each segment leaves a part of its own, and blocks share a long context. Otherwise a block
  // merges its segments as it goes, in the same order.
  const int* most_rows = nullptr;  // that any query reads
  int splits = 1;
  int room = 0;                  // for so many parts
  SoftmaxPart* parts = nullptr;  // [segment][token][head]
  float* sums = nullptr;         // the same, times the values' width

  constexpr int group() const { return heads / track.heads; }
  constexpr int slabs() const { return divide_up(track.value_width, slab); }
  constexpr bool keeps_segments_apart() const {
    return splits > 1 && int64_t{*tokens} * heads * (*most_rows / kSegmentRows + 2) <= room;
  }

  // Rows of 16-bit floats in shared memory are an odd number of 16 bytes apart, which spreads them over the banks.
  constexpr int key_pitch() const { return round_up(track.key_width, 16) * 2 + 16; }
  constexpr int value_pitch() const { return track.values_in_keys ? 0 : slab * 2 + 16; }
  constexpr int slot_bytes() const { return kTileKeys * (key_pitch() + value_pitch()); }
  constexpr int shared_bytes() const { return tile_queries * key_pitch() + slots * slot_bytes(); }
};

// `search` (token, list, part) leaves the best blocks of each part of a token's candidates, and `merge` (token, list)
// lists the best of those. No two blocks rank alike, so the number of parts does not matter.
struct SelectTask {
  static constexpr const char* kSearchName = "selection's search";
  static constexpr const char* kMergeName = "selection's merge";
  static constexpr int kThreads = 256;
  static constexpr int kSharedBytes = kThreads * 4;

  Select op;
  TrackView track;
  int first_row = 0;
  const int* tokens = nullptr;  // their count
  const TokenPlace* places = nullptr;
  int heads = 0, lists = 0, parts = 1;
  FloatRows queries, weights, candidates, result;
  int candidate_count = 0;
  uint64_t* ranks = nullptr;  // [token][list][part][room()]
  int* sizes = nullptr;       // [token][list][part]

  constexpr int room() const { return 2 * op.count + kThreads; }
};

}  // namespace khipu::cuda
