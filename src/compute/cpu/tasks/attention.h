#pragma once

#include "compute/cpu/kernels.h"
#include "compute/track.h"

namespace khipu::cpu {

inline constexpr int kMaxTaskQueries = 48;

struct QueryRange {
  int first = 0;  // the rows that it sees
  int end = 0;
  int position = 0;
  float slope = 0;                // ALiBi
  const float* biases = nullptr;  // by distance, from -bias_reach to bias_reach; may be null
};

// A softmax over some of a query's rows, not yet divided by its total.
struct SoftmaxPart {
  float maximum = 0;
  float total = 0;  // of exp(score - maximum); 0 when it saw no row
};

// Keys lie in tiles (see tiles.h), which the kernels multiply as they are. Keys that are gathered or serve as values
// too lie in rows, as values do, and so do a GPU's.
constexpr bool keys_lie_in_tiles(const Track& track) {
  return track.home == kCpuHome && !track.values_in_keys && !track.gathered;
}

// Queries that share a head of a track, against a run of its pages.
struct AttentionTask {
  const Track* track = nullptr;
  std::byte* const* pages = nullptr;
  size_t head_offset = 0;  // in a page
  int first_page = 0;
  int end_page = 0;
  float scale = 1;
  float soft_cap = 0;
  const int* positions = nullptr;  // of the rows; null if no query has a slope or biases
  int bias_reach = 0;
  int count = 0;  // at most kMaxTaskQueries
  FloatRows queries;
  const QueryRange* ranges = nullptr;
  SoftmaxPart* parts = nullptr;  // result
  FloatRows sums;                // result: values weighted by exp(score - maximum); room for whole vectors
  float* scratch = nullptr;      // attention_scratch_floats(), aligned to 64 bytes
};

// Quantised keys are multiplied as quantised weights are, by queries that are rounded at the start of the scratch.
constexpr size_t rounded_query_floats(const Track& track) {
  const int slices = (track.key_width + kSliceColumns - 1) / kSliceColumns * kMaxTaskQueries + kSpareTokens;
  return traits(track.key_type).quantised() ? slices * sizeof(ActivationSlice) / sizeof(float) : 0;
}

constexpr size_t attention_scratch_floats(const Track& track) {
  return rounded_query_floats(track) +
         static_cast<size_t>(2 * kPageRows) * (track.key_width + track.value_width + 2 * kTileRows);
}

}  // namespace khipu::cpu
