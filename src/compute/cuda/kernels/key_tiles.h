// How tiled attention brings keys and values from their pages to shared memory, as 16-bit floats.
#pragma once

#include "compute/cuda/kernels/query_rows.h"
#include "compute/cuda/kernels/runs.h"

namespace khipu::cuda {

inline constexpr int kTileKeys = AttentionTask::kTileKeys, kSegmentRows = AttentionTask::kSegmentRows;

// Four threads bring channels [first, first + count) of a row, and zeros up to a multiple of 16. A null row is zeros.
KHIPU_DEVICE void stage_row(TensorType type, const std::byte* row, int first, int count, std::byte* shared) {
  const int member = thread_index() % 4;
  auto* octets = reinterpret_cast<FourWords*>(shared);
  const int known = row == nullptr ? 0 : count / 8;
  for (int octet = known + member; octet < round_up(count, 16) / 8; octet += 4) octets[octet] = {};
  if (row == nullptr) return;
  if (type == TensorType::kF16) {
    for (int octet = member; octet < known; octet += 4)
      start_copy_of_16(shared + 16 * octet, row + 2 * first + 16 * octet);
  } else if (type == TensorType::kBF16) {
    const FloatHalves<TensorType::kBF16> halves{reinterpret_cast<const FourWords*>(row)};
    for (int octet = member; octet < known; octet += 4) octets[octet] = halves.octet(first / 8 + octet);
  } else {
    for (int run = member; run < known / 4; run += 4) {
      const QuantHalves halves(CacheTypes::read(type, row, first / kRunValues + run, nullptr));
#pragma unroll
      for (int octet = 0; octet < 4; ++octet) octets[4 * run + octet] = halves.octet(octet);
    }
  }
}

// Whether a tile's rows follow each other in a page, as they are needed, in whole lines of 128 bytes.
KHIPU_DEVICE bool lies_in_tiles(const AttentionTask& task) {
  static_assert(kPageRows % kTileKeys == 0);
  const TrackView& track = task.track;
  return !task.gathers && track.stride == 1 && track.key_type == TensorType::kF16 &&
         track.value_type == TensorType::kF16 && track.key_width % 64 == 0 && track.value_width % 64 == 0;
}

// Rows from `first_row` on: their keys, and some channels of their values. All of a block's threads bring it together.
struct KeyTile {
  static constexpr int kThreads = 4 * kTileKeys;

  int first_row, first_channel, channels;
  std::byte *keys, *values;

  // All its rows must exist, and lie in tiles.
  KHIPU_DEVICE void copy_whole(const AttentionTask& task, const QueryRows& rows) const {
    const TrackView& track = task.track;
    const TrackView::Row stored = rows[first_row];
    copy(stored.key, track.key_bytes, track.key_bytes, keys, task.key_pitch());
    if (track.values_in_keys) return;
    copy(stored.value + 2 * first_channel, track.value_bytes, 2 * channels, values, task.value_pitch());
  }

  // Rows that no query sees may not exist, and are zeros.
  KHIPU_DEVICE void stage_by_rows(const AttentionTask& task, const QueryRows& rows) const {
    const TrackView& track = task.track;
    const int index = thread_index() / 4, row = first_row + index;
    const TrackView::Row stored = row >= rows.first && row < rows.end ? rows[row] : TrackView::Row{};
    // A loop keeps the decoders' code from being there twice.
#pragma unroll 1
    for (int side = 0; side < (track.values_in_keys ? 1 : 2); ++side) {
      const bool key = side == 0;
      stage_row(key ? track.key_type : track.value_type, key ? stored.key : stored.value, key ? 0 : first_channel,
                key ? track.key_width : channels,
                key ? keys + index * task.key_pitch() : values + index * task.value_pitch());
    }
  }

 private:
  // Eight threads bring each of two rows.
  KHIPU_DEVICE static void copy(const std::byte* from, int row_bytes, int bytes, std::byte* to, int pitch) {
    const int index = thread_index() / 8, first = thread_index() % 8 * 16;
    from += index * row_bytes + first;
    to += index * pitch + first;
#pragma unroll 2
    for (int at = 0; at < bytes; at += 128) {
      start_copy_of_16(to + at, from + at);
      start_copy_of_16(to + at + 16 * pitch, from + at + 16 * row_bytes);
    }
  }
};

// From a row to the end of its segment. Some of them may not be written yet, which does the L2 cache no harm.
KHIPU_DEVICE void prefetch_segment(const AttentionTask& task, const QueryRows& rows, int first_row) {
  const int end = std::min((first_row / kSegmentRows + 1) * kSegmentRows, rows.end);
  for (int row = std::max(first_row, rows.first) + thread_index(); row < end; row += KeyTile::kThreads) {
    const TrackView::Row stored = rows[row];
#pragma unroll 1
    for (int at = 0; at < task.track.key_bytes; at += kCacheLineBytes) prefetch(stored.key + at);
#pragma unroll 1
    for (int at = 0; at < task.track.value_bytes; at += kCacheLineBytes) prefetch(stored.value + at);
  }
}

}  // namespace khipu::cuda
