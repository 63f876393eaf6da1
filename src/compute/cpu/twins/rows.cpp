#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "compute/cpu/constants.h"
#include "compute/cpu/twins/twins.h"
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

void norm(const Norm& norm, const float* input, float* result) {
  const int count = static_cast<int>(norm.weight.size());
  float mean = 0;
  if (norm.kind == Norm::Kind::kLayer) {
    std::array<float, kSumLanes> sums{};
    for (int i = 0; i < count; ++i) sums[i % kSumLanes] += input[i];
    mean = sum_by_halves(sums) / static_cast<float>(count);
  }
  std::array<float, kSumLanes> squares{};
  for (int i = 0; i < count; ++i) {
    squares[i % kSumLanes] = std::fma(input[i] - mean, input[i] - mean, squares[i % kSumLanes]);
  }
  const float factor = 1 / std::sqrt(sum_by_halves(squares) / static_cast<float>(count) + norm.epsilon);
  for (int i = 0; i < count; ++i) {
    result[i] = (input[i] - mean) * factor * norm.weight[i];
    if (!norm.bias.empty()) result[i] += norm.bias[i];
  }
}

void activate(Activation activation, const float* input, const float* factors, float* result, int count) {
  for (int i = 0; i < count; ++i) {
    const float x = input[i];
    const float gate = activation == Activation::kSilu ? x : x * std::fma(x * x, kGeluCubic, kGeluLinear);
    const float activated = x / (1 + exponential(-gate));
    result[i] = factors == nullptr ? activated : activated * factors[i];
  }
}

void rotate(Rope::Pairing pairing, const float* angles, int pairs, const float* input, float* result) {
  for (int pair = 0; pair < pairs; ++pair) {
    const int first = pairing == Rope::Pairing::kAdjacent ? 2 * pair : pair;
    const int second = pairing == Rope::Pairing::kAdjacent ? first + 1 : first + pairs;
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
  quantize(type, {input, static_cast<size_t>(count)}, result);
}

}  // namespace

float exponential(float x) {
  if (x < kExpLowest) return 0;
  x = x > kExpHighest ? kExpHighest : x;
  // x = n * ln 2 + r, so exp(x) = 2^n * exp(r).
  const float biased = std::fma(x, kLog2E, kRoundingBias);
  const float n = biased - kRoundingBias;
  const float r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
  float series = kExpSeries[0];
  for (size_t term = 1; term < std::size(kExpSeries); ++term) series = std::fma(series, r, kExpSeries[term]);
  return series * std::bit_cast<float>((std::bit_cast<uint32_t>(biased) + 127) << 23);
}

float sum_by_halves(std::array<float, kSumLanes> partial) {
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) partial[i] += partial[i + half];
  }
  return partial[0];
}

RowKernels row_kernels() { return {add, scale, add_scaled, norm, activate, rotate, round_activations, encode}; }

}  // namespace khipu::cpu::twins
