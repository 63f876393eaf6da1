// Row work that reads nothing but rows of floats.
#pragma once

#include "compute/cuda/kernels/row_team.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {

KHIPU_DEVICE void apply(const CopyWork& work, int row) {
  const int to_row = work.to_rows == nullptr ? row : work.to_rows[row];
  if (to_row < 0) return;
  const float* from = work.from[work.from_rows == nullptr ? row : work.from_rows[row]];
  for_each(work.parts * work.count, [&](int index) {
    const int part = work.parts == 1 ? 0 : index / work.count, at = index - part * work.count;
    const float value = from[part * work.from_period + at];
    work.to[to_row][part * work.to_period + at] = work.factors == nullptr ? value : value * work.factors[row];
  });
}

KHIPU_DEVICE void apply(const PairWork& work, int row) {
  for_each(work.width, [&](int at) {
    const float left = work.left[row][at], right = work.right[row][work.run == 1 ? at : at / work.run];
    work.result[row][at] = work.multiplies ? left * right : left + right;
  });
}

KHIPU_DEVICE void apply(const ActivateWork& work, int row) {
  for_each(work.width, [&](int at) {
    float input = work.input[row][at];
    if (work.factors.data == nullptr) return void(work.result[row][at] = activated(work.activation, input));
    float factor = work.factors[row][at];
    if (work.limit > 0) input = at_most(input, work.limit), factor = -at_most(-at_most(factor, work.limit), work.limit);
    work.result[row][at] = activated_times(work.activation, input, factor);
  });
}

template <class Team>
KHIPU_DEVICE float mean_of(const float* values, int count) {
  float sum = 0;
  for_each<Team>(count, [&](int at) { sum += values[at]; });
  return Team::over(sum, Sum()) / static_cast<float>(count);
}

template <class Team>
KHIPU_DEVICE float mean_square_of(const float* values, float centre, int count) {
  float sum = 0;
  for_each<Team>(count, [&](int at) { sum = fmaf(values[at] - centre, values[at] - centre, sum); });
  return Team::over(sum, Sum()) / static_cast<float>(count);
}

KHIPU_DEVICE void apply(const NormWork& work, int row) {
  for_parts(work.runs, work.run_width, [&](auto team, int run) {
    using Team = decltype(team);
    const float* input = work.input[row] + run * work.run_width;
    const float centre = work.centred ? mean_of<Team>(input, work.run_width) : 0;
    const float factor = 1 / sqrtf(mean_square_of<Team>(input, centre, work.run_width) + work.epsilon);
    for_each<Team>(work.run_width, [&](int at) {
      const float value = (input[at] - centre) * factor * work.weight[run * work.weight_period + at];
      work.result[row][run * work.run_width + at] =
          work.bias == nullptr ? value : value + work.bias[run * work.weight_period + at];
    });
  });
}

KHIPU_DEVICE void apply(const StatisticWork& work, int row) {
  using Kind = Statistic::Kind;
  const Kind kind = work.op.kind;
  for_parts(work.op.parts, work.part_width, [&](auto team, int part) {
    using Team = decltype(team);
    const float* input = work.input[row] + part * work.part_width;
    float value = kind == Kind::kMean || kind == Kind::kDeviation ? mean_of<Team>(input, work.part_width) : 0;
    if (kind != Kind::kMean) value = sqrtf(fmaxf(mean_square_of<Team>(input, value, work.part_width), work.op.floor));
    if (Team::member() == 0) work.result[row][part] = kind == Kind::kInverseRootMeanSquare ? 1 / value : value;
  });
}

KHIPU_DEVICE void apply(const MixStreamsWork& work, int row) {
  for_each(work.to * work.width, [&](int index) {
    const int to = index / work.width;
    float sum = 0;
    for (int from = 0; from < work.from; ++from) {
      const float weight =
          work.weights.data == nullptr ? 1 / static_cast<float>(work.from) : work.weights[row][to * work.from + from];
      sum = fmaf(work.input[row][from * work.width + index % work.width], weight, sum);
    }
    work.result[row][index] = sum;
  });
}

// A lane takes each line.
KHIPU_DEVICE void apply(const SinkhornWork& work, int row) {
  if (warp_index() > 0) return;
  const int size = work.op.streams, line = lane_index();
  auto* weights = reinterpret_cast<float*>(shared_memory());
  if (line < size) softmax_of_stream(work.op, work.logits[row], line, weights);
  for (int pass = 1; pass < 2 * work.op.iterations; ++pass) {
    sync_warp();
    if (line < size) divide_by_sum(work.op, pass, line, weights);
  }
  sync_warp();
  for_each<WarpTeam>(size * size, [&](int at) { work.result[row][at] = weights[at]; });
}

KHIPU_DEVICE void apply(const AnglesWork& work, int row) {
  for_each(work.pairs, [&](int pair) {
    // The angle is rounded to a float, as it was in training. Its whole turns are then taken off in double precision.
    const float angle = static_cast<float>(work.positions[row] + work.offset) * work.frequencies[pair];
    const double turns = angle * 0.15915494309189533577;
    float sine = 0, cosine = 0;
    sine_and_cosine(static_cast<float>(2 * (turns - rint(turns))), sine, cosine);
    work.result[row][pair] = cosine * work.magnitude;
    work.result[row][work.pairs + pair] = sine * work.magnitude;
  });
}

KHIPU_DEVICE void apply(const RopeWork& work, int row) {
  const float* input = work.input[row];
  for_each(work.width, [&](int at) {
    const int turned = at % work.head_width - work.first_channel;
    if (turned < 0 || turned >= 2 * work.pairs) return void(work.result[row][at] = input[at]);
    const bool second = work.adjacent ? turned % 2 == 1 : turned >= work.pairs;
    const int apart = work.adjacent ? 1 : work.pairs;
    const int pair = work.adjacent ? turned / 2 : turned - (second ? apart : 0);
    const float other = second ? input[at - apart] : -input[at + apart];
    work.result[row][at] = input[at] * work.angles[row][pair] + other * work.angles[row][work.pairs + pair];
  });
}

KHIPU_DEVICE void apply(const GivenWork& work, int row) {
  const float* embedding = work.embeddings[row];
  if (embedding != nullptr) for_each(work.width, [&](int at) { work.result[row][at] = embedding[at]; });
}

KHIPU_DEVICE void apply(const RoundWork& work, int row) {
  const int steps = divide_up(work.columns, kStepColumns);
  for_parts(work.parts, work.columns, [&](auto team, int part) {
    using Team = decltype(team);
    const float* input = work.input[row] + part * work.columns;
    float largest = 0;
    for_each<Team>(work.columns, [&](int at) { largest = fmaxf(largest, fabsf(input[at])); });
    // It brings the largest to between 2^13 and 2^14.
    const int exponent = std::clamp(std::bit_cast<int>(Team::over(largest, Maximum())) >> 23, 20, 250);
    const auto factor = std::bit_cast<float>((267 - exponent) << 23);
    const int token = part * work.part_rows + row;
    if (Team::member() == 0) work.result.factors[token] = std::bit_cast<float>((exponent - 13) << 23);
    auto* tile =
        reinterpret_cast<FourWords*>(work.result.halves + size_t{kStepTokenBytes} * steps * (token / kTileTokens));
    for_each<Team>(steps * kStepColumns / 8, [&](int octet) {
      const auto value = [&](int at) { return 8 * octet + at < work.columns ? input[8 * octet + at] * factor : 0; };
      FourWords halves;
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) halves.words[pair] = to_halves(value(2 * pair), value(2 * pair + 1));
      tile[(octet / 16 * 4 + octet % 4) * kWarpLanes + token % kTileTokens * 4 + octet / 4 % 4] = halves;
    });
  });
}

}  // namespace khipu::cuda
