#include "compute/cuda/kernels/channel_work.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/tasks/fused_rows.h"

namespace khipu::cuda {
namespace {

// A thread's share of a row, with zeros past its end.
template <int Octets>
struct RowShare {
  Octet octets[Octets] = {};

  KHIPU_DEVICE static int number_of(int own) { return own * kRowThreads + thread_index(); }

  // body(value of this share, the same of the other)
  template <class Body>
  KHIPU_DEVICE void for_values(const RowShare& other, const Body& body) {
#pragma unroll
    for (int at = 0; at < 8 * Octets; ++at) body(octets[at / 8].values[at % 8], other.octets[at / 8].values[at % 8]);
  }

  // body(column, its value, the next)
  template <class Body>
  KHIPU_DEVICE void for_pairs(int width, const Body& body) {
#pragma unroll
    for (int at = 0; at < 8 * Octets; at += 2) {
      const int column = Octet::column_of(number_of(at / 8), at % 8);
      if (column < width) body(column, octets[at / 8].values[at % 8], octets[at / 8].values[at % 8 + 1]);
    }
  }

  KHIPU_DEVICE static RowShare of(const float* row, int width) {
    RowShare share;
    share.for_pairs(width, [&](int column, float& first, float& second) {
      const TwoFloats two = *reinterpret_cast<const TwoFloats*>(row + column);
      first = two.first, second = two.second;
    });
    return share;
  }

  KHIPU_DEVICE void write(FloatRows rows, int row, int width) {
    if (rows.data == nullptr) return;
    for_pairs(width, [&](int column, float first, float second) {
      *reinterpret_cast<TwoFloats*>(rows[row] + column) = {first, second};
    });
  }
};

template <int Octets>
struct WholeRow {
  using Task = WholeRowTask;
  using Share = RowShare<Octets>;
  static constexpr int kThreads = kRowThreads, kLeastBlocks = Octets == 2 ? 1 : 2;
  static constexpr bool kWaitsItself = true;
  static constexpr bool kOnlyRounds = Octets * Task::kOctetsWidth > Task::kMaxNormedWidth;

  KHIPU_DEVICE static void run(const Task& task) {
    const int tokens = *task.choice.tokens, width = task.width;
    if (block_index().x >= tokens * task.choice.rows_per_token) return;
    const auto weights_of = [&](const NormWork& norm) {
      return kOnlyRounds || norm.weight == nullptr ? Share() : Share::of(norm.weight, width);
    };
    const Share first_weights = weights_of(task.first_norm), second_weights = weights_of(task.second_norm);
    wait_for_earlier_launches();

    const int row = task.choice.row_of(block_index().x);
    const Share term = kOnlyRounds || task.term.data == nullptr ? Share() : Share::of(task.term[row], width);
    Share share = !kOnlyRounds && task.mixture.used > 0
                      ? mixture(task.mixture, row)
                      : Share::of(task.input[task.input_rows == nullptr ? row : task.input_rows[row]], width);
    share.write(task.start, row, width);
    if constexpr (!kOnlyRounds) {
      if (task.first_norm.weight != nullptr) normalise(task.first_norm, first_weights, row, share);
      if (task.term.data != nullptr) share.for_values(term, [](float& value, float other) { value += other; });
      share.write(task.sum, row, width);
      if (task.second_norm.weight != nullptr) normalise(task.second_norm, second_weights, row, share);
    }
    if (task.rounded.halves != nullptr) round(task, RoundedRows::are_few(tokens), row, share);
  }

  KHIPU_DEVICE static Share mixture(const MixExpertsWork& work, int row) {
    Share sums;
#pragma unroll 2
    for (int choice = row * work.used; choice < (row + 1) * work.used; ++choice) {
      const float weight = work.weights == nullptr ? 1 : work.weights[choice];
      sums.for_values(Share::of(work.results[work.row_of_choice[choice]], work.width),
                      [&](float& sum, float value) { sum = fmaf(value, weight, sum); });
    }
    return sums;
  }

  KHIPU_DEVICE static void normalise(const NormWork& work, const Share& weights, int row, Share& share) {
    float squares = 0;
#pragma unroll
    for (int own = 0; own < Octets; ++own)
      squares = share.octets[own].add_squares(0, work.run_width, Share::number_of(own), squares);
    const float factor = norm_factor(work, RowTeam::over(squares, Sum()) / static_cast<float>(work.run_width));
    share.for_values(weights, [&](float& value, float weight) { value = value * factor * weight; });
    share.write(work.result, row, work.run_width);
  }

  KHIPU_DEVICE static void round(const Task& task, bool few, int row, const Share& share) {
    float largest = 0;
#pragma unroll
    for (const Octet& octet : share.octets) largest = octet.largest(largest);
    const RowRounder rounder(task.rounded, few, row, RowTeam::over(largest, Maximum()));
    if (thread_index() == 0) rounder.write_factor();
#pragma unroll
    for (int own = 0; own < Octets; ++own) {
      if (Share::number_of(own) < octets_in(task.width)) rounder.write(share.octets[own], Share::number_of(own));
    }
  }
};

template <int Octets>
void add_width(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<WholeRow<Octets>>(WholeRowTask::kernel_name(Octets * WholeRowTask::kOctetsWidth)));
}

}  // namespace

void add_whole_row_kernels(std::vector<Kernel>& kernels) {
  add_width<1>(kernels);
  add_width<2>(kernels);
  add_width<4>(kernels);
}

}  // namespace khipu::cuda
