// Row work that reads nothing but rows of floats.
#pragma once

#include "compute/cuda/kernels/octets.h"
#include "compute/cuda/kernels/quick_math.h"
#include "compute/cuda/kernels/row_team.h"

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
  const Gating gating = Gating::of(work.activation, work.limit);
  for_loaded(
      work.width,
      [&](int at) {
        return TwoFloats{work.input[row][at], is_gate ? work.factors[row][at] : 1};
      },
      [&](int at, TwoFloats two) {
        if (is_gate && gating.applies) return void(work.result[row][at] = gated(gating, two.first, two.second));
        work.result[row][at] = activated(work.activation, at_most(two.first, gating.limit)) *
                               within(two.second, is_gate ? gating.limit : 1);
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
  if constexpr (std::is_same_v<Team, RowTeam>) {
    for_each(octets_in(count),
             [&](int octet) { sum = Octet::of(values, count, octet).add_squares(centre, count, octet, sum); });
  } else {
    for_floats<Team>(values, count, [&](int /*at*/, float value) { sum = fmaf(value - centre, value - centre, sum); });
  }
  return Team::over(sum, Sum()) / static_cast<float>(count);
}

KHIPU_DEVICE float norm_factor(const NormWork& work, float mean_square) {
  return 1 / sqrtf(mean_square + work.epsilon);
}

KHIPU_DEVICE void apply(const NormWork& work, int row) {
  for_parts(work.runs, work.run_width, [&](auto team, int run) {
    using Team = decltype(team);
    const float* input = work.input[row] + run * work.run_width;
    const float centre = work.centred ? mean_of<Team>(input, work.run_width) : 0;
    const float factor = norm_factor(work, mean_square_of<Team>(input, centre, work.run_width));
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

// What a rotation does to one channel of a head.
struct Turn {
  int pair = -1;  // negative: nothing
  int to_other = 0;

  KHIPU_DEVICE Turn(const RopeWork& work, int channel) {
    const int turned = channel - work.first_channel;
    if (turned < 0 || turned >= 2 * work.pairs) return;
    const bool second = work.adjacent ? turned % 2 == 1 : turned >= work.pairs;
    const int apart = work.adjacent ? 1 : work.pairs;
    pair = work.adjacent ? turned / 2 : turned - (second ? apart : 0);
    to_other = second ? -apart : apart;
  }
  KHIPU_DEVICE float operator()(float own, float other, float cosine, float sine) const {
    return own * cosine + (to_other < 0 ? other : -other) * sine;
  }
};

KHIPU_DEVICE void apply(const RopeWork& work, int row) {
  const float *input = work.input[row], *angles = work.angles[row];
  fill(work.result[row], work.width, [&](int at) {
    const Turn turn(work, at % work.head_width);
    if (turn.pair < 0) return input[at];
    return turn(input[at], input[at + turn.to_other], angles[turn.pair], angles[work.pairs + turn.pair]);
  });
}

KHIPU_DEVICE void apply(const GivenWork& work, int row) {
  const float* embedding = work.embeddings[row];
  if (embedding != nullptr) fill(work.result[row], work.width, [&](int at) { return embedding[at]; });
}

KHIPU_DEVICE void apply(const RoundWork& work, int row) {
  const bool few = RoundedRows::are_few(*work.result.tokens);
  for_parts(work.parts, work.columns, [&](auto team, int part) {
    using Team = decltype(team);
    const float* input = work.input[row] + part * work.columns;
    float largest = 0;
    for_floats<Team>(input, work.columns, [&](int /*at*/, float value) { largest = fmaxf(largest, fabsf(value)); });
    const RowRounder rounder(work.result, few, part * work.part_rows + row, Team::over(largest, Maximum()));
    if (Team::member() == 0) rounder.write_factor();
    for_each<Team>(octets_in(work.columns),
                   [&](int octet) { rounder.write(Octet::of(input, work.columns, octet), octet); });
  });
}

}  // namespace khipu::cuda
