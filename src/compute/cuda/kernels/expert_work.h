// Row work before and after the experts' products.
#pragma once

#include "compute/cuda/kernels/row_team.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {

// An expert finds its place by counting those that beat it. Merits are compared as integers, so even NaNs have an
// order.
class Router {
 public:
  KHIPU_DEVICE Router(const RouteWork& work, int row) : work_(work), row_(row), logits_(work.logits[row]) {}

  KHIPU_DEVICE void run() const {
    score();
    if (work_.given == nullptr) {
      choose();
    } else {
      for_each(work_.used, [&](int place) { chosen()[place] = work_.given[row_ * work_.used + place]; });
    }
    sync_block();
    for_each(work_.used, [&](int place) {
      float total = 0;
      for (int other = 0; other < work_.used; ++other) total += scores()[chosen()[other]];
      const int expert = chosen()[place];
      const float weight = work_.renormalise ? scores()[expert] / (total + kLeastRoutingTotal) : scores()[expert];
      work_.chosen[row_ * work_.used + place] = expert;
      work_.weights[row_ * work_.used + place] = work_.factors == nullptr ? weight : weight * work_.factors[expert];
    });
  }

 private:
  // The first array starts where the block's sums pass, and is not used until they are done.
  template <class Value>
  KHIPU_DEVICE static Value* array(int index) {
    return reinterpret_cast<Value*>(shared_memory()) + index * RouteWork::kMaxExperts;
  }
  KHIPU_DEVICE static int* chosen() { return array<int>(0); }
  KHIPU_DEVICE static float* scores() { return array<float>(1); }
  KHIPU_DEVICE static uint32_t* merits() { return array<uint32_t>(2); }
  KHIPU_DEVICE static uint32_t* group_merits() { return array<uint32_t>(3); }

  KHIPU_DEVICE static int place_of(const uint32_t* merits, int count, int index) {
    int place = 0;
    for (int other = 0; other < count; ++other) {
      place += merits[other] > merits[index] || (merits[other] == merits[index] && other < index) ? 1 : 0;
    }
    return place;
  }

  KHIPU_DEVICE void score() const {
    if (work_.scores != Routing::Scores::kSoftmax) {
      return for_each(work_.experts, [&](int expert) {
        scores()[expert] = work_.scores == Routing::Scores::kSigmoid
                               ? activated(Activation::kSigmoid, logits_[expert])
                               : sqrtf(activated(Activation::kSoftplus, logits_[expert]));
      });
    }
    float greatest = -INFINITY, total = 0;
    for_each(work_.experts, [&](int expert) { greatest = fmaxf(greatest, logits_[expert]); });
    greatest = RowTeam::over(greatest, Maximum());
    for_each(work_.experts, [&](int expert) { total += scores()[expert] = exponential(logits_[expert] - greatest); });
    total = RowTeam::over(total, Sum());
    for_each(work_.experts, [&](int expert) { scores()[expert] /= total; });
  }

  // Logits rank as their scores do, and still differ where those have saturated.
  KHIPU_DEVICE float merit(int expert) const {
    return work_.selection_bias == nullptr ? logits_[expert] : scores()[expert] + work_.selection_bias[expert];
  }

  KHIPU_DEVICE void choose() const {
    for_each(work_.experts, [&](int expert) { merits()[expert] = std::max(ordered_bits(merit(expert)), 1U); });
    sync_block();
    if (work_.groups_used < work_.groups) close_groups();
    for_each(work_.experts, [&](int expert) {
      const int place = place_of(merits(), work_.experts, expert);
      if (place < work_.used) chosen()[place] = expert;
    });
  }

  KHIPU_DEVICE void close_groups() const {
    const int size = work_.experts / work_.groups;
    for_each(work_.groups, [&](int group) {
      const auto of_member = [&](int member) { return merit(group * size + member); };
      group_merits()[group] = ordered_bits(merit_of_group(of_member, size, work_.selection_bias != nullptr));
    });
    sync_block();
    for_each(work_.experts, [&](int expert) {
      if (place_of(group_merits(), work_.groups, expert / size) >= work_.groups_used) merits()[expert] = 0;
    });
    sync_block();
  }

  const RouteWork& work_;
  int row_;
  const float* logits_;
};

KHIPU_DEVICE void apply(const RouteWork& work, int row) { Router(work, row).run(); }

KHIPU_DEVICE void apply(const MixExpertsWork& work, int row) {
  for_each(work.width, [&](int at) {
    float sum = 0;
    for (int choice = row * work.used; choice < (row + 1) * work.used; ++choice) {
      sum = fmaf(work.results[work.row_of_choice[choice]][at], work.weights == nullptr ? 1 : work.weights[choice], sum);
    }
    work.result[row][at] = sum;
  });
}

}  // namespace khipu::cuda
