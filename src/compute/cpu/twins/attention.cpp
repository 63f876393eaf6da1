// A running softmax that takes a page at a time. Each query rescales on its own, and never reads a row it cannot see.
#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/cpu/tasks/attention.h"
#include "compute/cpu/twins/twins.h"
#include "formats/blocks.h"

namespace khipu::cpu::twins {
namespace {

float key_product(const AttentionTask& task, int query, const std::byte* keys, int row, float* scratch) {
  const Track& track = *task.track;
  const std::byte* key = keys + row * track.key_bytes();
  if (keys_lie_in_tiles(track)) {
    const int lane = row % kTileRows;
    auto* copy = reinterpret_cast<std::byte*>(scratch);
    get_tile_row(track.key_type, track.key_width, key - lane * track.key_bytes(), lane, copy);
    key = copy;
  }
  float product = 0;
  multiply({.weights = {track.key_type, key, 1, track.key_width},
            .tokens = 1,
            .input = {task.queries[query], 0},
            .slices = reinterpret_cast<const ActivationSlice*>(task.scratch),
            .slice_stride = 1,
            .sums = &product});
  return product;
}

void read_value(const Track& track, const std::byte* keys, int row, float* value) {
  if (track.values_in_keys) {
    return dequantize(track.key_type, keys + row * track.key_bytes(), {value, static_cast<size_t>(track.key_width)});
  }
  dequantize(track.value_type, keys + track.head_key_bytes() + row * track.value_bytes(),
             {value, static_cast<size_t>(track.value_width)});
}

float score_of(const AttentionTask& task, const QueryRange& range, int row, float product) {
  float score = product * task.scale;
  if (task.soft_cap != 0) score = hyperbolic_tangent(score / task.soft_cap) * task.soft_cap;
  if (task.positions == nullptr) return score;
  const int distance = task.positions[row] - range.position;
  score = std::fma(range.slope, -std::abs(static_cast<float>(distance)), score);
  if (range.biases == nullptr) return score;
  return score + range.biases[std::clamp(distance, -task.bias_reach, task.bias_reach) + task.bias_reach];
}

void attend_query(const AttentionTask& task, int query) {
  const Track& track = *task.track;
  const QueryRange& range = task.ranges[query];
  float* scratch = task.scratch + rounded_query_floats(track);
  if (traits(track.key_type).quantised()) {
    kernels().rows.round_activations(task.queries[query], track.key_width, activation_span(track.key_type),
                                     reinterpret_cast<ActivationSlice*>(task.scratch), 1);
  }
  const std::span<float> value(scratch, track.value_width);
  const std::span<float> sums(task.sums[query], track.value_width);
  std::ranges::fill(sums, 0.0F);
  std::array<float, kSumLanes> totals{};
  float maximum = -std::numeric_limits<float>::infinity();

  for (int page = task.first_page; page < task.end_page; ++page) {
    const std::byte* keys = task.pages[page] + task.head_offset;
    const int first = std::max(range.first - page * kPageRows, 0);
    const int end = std::min(range.end - page * kPageRows, kPageRows);
    std::array<float, kPageRows> scores{};
    const float old_maximum = maximum;
    for (int row = first; row < end; ++row) {
      scores[row] = score_of(task, range, page * kPageRows + row, key_product(task, query, keys, row, scratch));
      maximum = std::max(maximum, scores[row]);
    }
    if (maximum > old_maximum) {
      const float factor = exponential(old_maximum - maximum);
      for (float& total : totals) total *= factor;
      for (float& sum : sums) sum *= factor;
    }
    for (int row = first; row < end; ++row) {
      const float weight = exponential(scores[row] - maximum);
      totals[row % kSumLanes] += weight;
      read_value(track, keys, row, value.data());
      for (int i = 0; i < track.value_width; ++i) sums[i] = std::fma(weight, value[i], sums[i]);
    }
  }
  task.parts[query] = {maximum, sum_by_halves(totals)};
}

}  // namespace

void attend(const AttentionTask& task) {
  for (int query = 0; query < task.count; ++query) attend_query(task, query);
}

}  // namespace khipu::cpu::twins
