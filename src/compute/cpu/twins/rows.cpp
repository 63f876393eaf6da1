#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "compute/cpu/twins/twins.h"
#include "compute/math_constants.h"
#include "formats/blocks.h"

namespace khipu::cpu::twins {
namespace {

void add(const float* left, const float* right, float* result, int count) {
  for (int i = 0; i < count; ++i) result[i] = left[i] + right[i];
}

void scale(const float* input, float factor, float* result, int count) {
  for (int i = 0; i < count; ++i) result[i] = input[i] * factor;
}

void add_scaled(const float* input, float factor, float* sum, int count) {
  for (int i = 0; i < count; ++i) sum[i] = std::fma(input[i], factor, sum[i]);
}

void multiply_rows(const float* left, const float* right, float* result, int count) {
  for (int i = 0; i < count; ++i) result[i] = left[i] * right[i];
}

void offset(const float* input, float term, float* result, int count) {
  for (int i = 0; i < count; ++i) result[i] = input[i] + term;
}

float mean(const float* input, int count) {
  std::array<float, kSumLanes> sums{};
  for (int i = 0; i < count; ++i) sums[i % kSumLanes] += input[i];
  return sum_by_halves(sums) / static_cast<float>(count);
}

float mean_square(const float* input, float centre, int count) {
  std::array<float, kSumLanes> sums{};
  for (int i = 0; i < count; ++i) {
    sums[i % kSumLanes] = std::fma(input[i] - centre, input[i] - centre, sums[i % kSumLanes]);
  }
  return sum_by_halves(sums) / static_cast<float>(count);
}

void norm(const NormTask& task, const float* input, float* result) {
  const float centre = task.centred ? mean(input, task.count) : 0;
  const float factor = 1 / std::sqrt(mean_square(input, centre, task.count) + task.epsilon);
  for (int i = 0; i < task.count; ++i) {
    result[i] = (input[i] - centre) * factor * task.weight[i];
    if (task.bias != nullptr) result[i] += task.bias[i];
  }
}

void activate(Activation activation, const float* input, const float* factors, float* result, int count) {
  for (int i = 0; i < count; ++i) {
    result[i] = activated(activation, input[i]) * (factors == nullptr ? 1 : gated_factor(activation, factors[i]));
  }
}

void rotate(bool adjacent, const float* angles, int pairs, const float* input, float* result) {
  for (int pair = 0; pair < pairs; ++pair) {
    const int first = adjacent ? 2 * pair : pair;
    const int second = adjacent ? first + 1 : first + pairs;
    const float cosine = angles[pair];
    const float sine = angles[pairs + pair];
    result[first] = input[first] * cosine - input[second] * sine;
    result[second] = input[second] * cosine + input[first] * sine;
  }
}

void round_activations(const float* input, int count, int span, ActivationSlice* slices, size_t slice_stride) {
  for (int start = 0; start < count; start += span) {
    // Compared as integers, NaN is the greatest magnitude, and so reaches the result through the scale.
    uint32_t greatest = 0;
    for (int i = 0; i < span; ++i) greatest = std::max(greatest, std::bit_cast<uint32_t>(std::abs(input[start + i])));
    const auto magnitude = std::bit_cast<float>(greatest);
    const float inverse = magnitude > kLeastMagnitude ? 127 / magnitude : 0;

    ActivationSlice& slice = slices[start / kSliceColumns * slice_stride];
    const int first = start % kSliceColumns;
    for (int i = 0; i < span; ++i) {
      slice.quants[first + i] =
          static_cast<int8_t>(std::bit_cast<uint32_t>(input[start + i] * inverse + kRoundingBias));
    }
    for (int at = first; at < first + span; at += 16) {
      slice.sums16[at / 16] = static_cast<int16_t>(std::accumulate(slice.quants + at, slice.quants + at + 16, 0));
      slice.offsets16[at / 16] = -128 * slice.sums16[at / 16];
    }
    for (int at = first; at < first + span; at += 32) {
      slice.scales[at / 32] = magnitude / 127;
      slice.sums32[at / 32] = static_cast<int16_t>(slice.sums16[at / 16] + slice.sums16[at / 16 + 1]);
      slice.offsets32[at / 32] = -128 * slice.sums32[at / 32];
    }
  }
}

void encode(TensorType type, const float* input, int count, std::byte* result) {
  quantize_for_cache(type, {input, static_cast<size_t>(count)}, result);
}

}  // namespace

float sum_by_halves(std::array<float, kSumLanes> partial) {
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) partial[i] += partial[i + half];
  }
  return partial[0];
}

RowKernels row_kernels() {
  return {add,         multiply_rows, offset,   scale,  add_scaled,        mean,
          mean_square, norm,          activate, rotate, round_activations, encode};
}

}  // namespace khipu::cpu::twins
