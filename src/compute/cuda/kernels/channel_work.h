// Row work that reads nothing but rows of floats.
#pragma once

#include "compute/cuda/kernels/row_team.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {

KHIPU_DEVICE void apply(const CopyWork& work, int row) {
  const int to_row = work.to_rows == nullptr ? row : work.to_rows[row];
  if (to_row < 0) return;
  const float* from = work.from[work.from_rows == nullptr ? row : work.from_rows[row]];
  const float factor = work.factors == nullptr ? 1 : work.factors[row];
  const auto place = [&](int index, int period) {
    return work.parts == 1 ? index : index / work.count * period + index % work.count;
  };
  for_loaded(
      work.parts * work.count, [&](int index) { return from[place(index, work.from_period)]; },
      [&](int index, float value) {
        work.to[to_row][place(index, work.to_period)] = work.factors == nullptr ? value : value * factor;
      });
}

struct TwoFloats {
  float first, second;
};

KHIPU_DEVICE void apply(const PairWork& work, int row) {
  for_loaded(
      work.width,
      [&](int at) {
        return TwoFloats{work.left[row][at], work.right[row][work.run == 1 ? at : at / work.run]};
      },
      [&](int at, TwoFloats two) {
        work.result[row][at] = work.multiplies ? two.first * two.second : two.first + two.second;
      });
}

KHIPU_DEVICE void apply(const ActivateWork& work, int row) {
  const bool is_gate = work.factors.data != nullptr;
  const float limit = work.limit > 0 ? work.limit : INFINITY;
  for_loaded(
      work.width,
      [&](int at) {
        return TwoFloats{work.input[row][at], is_gate ? work.factors[row][at] : 1};
      },
      [&](int at, TwoFloats two) {
        const float factor = is_gate ? gated_factor(work.activation, within(two.second, limit)) : 1;
        work.result[row][at] = activated(work.activation, at_most(two.first, limit)) * factor;
      });
}

template <class Team>
KHIPU_DEVICE float mean_of(const float* values, int count) {
  float sum = 0;
  for_floats<Team>(values, count, [&](int /*at*/, float value) { sum += value; });
  return Team::over(sum, Sum()) / static_cast<float>(count);
}

template <class Team>
KHIPU_DEVICE float mean_square_of(const float* values, float centre, int count) {
  float sum = 0;
  for_floats<Team>(values, count, [&](int /*at*/, float value) { sum = fmaf(value - centre, value - centre, sum); });
  return Team::over(sum, Sum()) / static_cast<float>(count);
}

KHIPU_DEVICE void apply(const NormWork& work, int row) {
  for_parts(work.runs, work.run_width, [&](auto team, int run) {
    using Team = decltype(team);
    const float* input = work.input[row] + run * work.run_width;
    const float centre = work.centred ? mean_of<Team>(input, work.run_width) : 0;
    const float factor = 1 / sqrtf(mean_square_of<Team>(input, centre, work.run_width) + work.epsilon);
    fill<Team>(work.result[row] + run * work.run_width, work.run_width, [&](int at) {
      const float value = (input[at] - centre) * factor * work.weight[run * work.weight_period + at];
      return work.bias == nullptr ? value : value + work.bias[run * work.weight_period + at];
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
  fill(work.result[row], work.width, [&](int at) {
    const int turned = at % work.head_width - work.first_channel;
    if (turned < 0 || turned >= 2 * work.pairs) return input[at];
    const bool second = work.adjacent ? turned % 2 == 1 : turned >= work.pairs;
    const int apart = work.adjacent ? 1 : work.pairs;
    const int pair = work.adjacent ? turned / 2 : turned - (second ? apart : 0);
    const float other = second ? input[at - apart] : -input[at + apart];
    return input[at] * work.angles[row][pair] + other * work.angles[row][work.pairs + pair];
  });
}

KHIPU_DEVICE void apply(const GivenWork& work, int row) {
  const float* embedding = work.embeddings[row];
  if (embedding != nullptr) fill(work.result[row], work.width, [&](int at) { return embedding[at]; });
}

KHIPU_DEVICE void apply(const RoundWork& work, int row) {
  const int steps = divide_up(work.columns, kStepColumns);
  for_parts(work.parts, work.columns, [&](auto team, int part) {
    using Team = decltype(team);
    const float* input = work.input[row] + part * work.columns;
    float largest = 0;
    for_floats<Team>(input, work.columns, [&](int /*at*/, float value) { largest = fmaxf(largest, fabsf(value)); });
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
