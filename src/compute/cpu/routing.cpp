#include "compute/cpu/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/scalar_math.h"

namespace khipu::cpu {
namespace {

void score_all(const RowKernels& kernels, Routing::Scores kind, std::span<const float> logits, float* scores) {
  const int count = static_cast<int>(logits.size());
  if (kind == Routing::Scores::kSigmoid) {
    return kernels.activate(Activation::kSigmoid, logits.data(), nullptr, scores, count);
  }
  if (kind == Routing::Scores::kRootSoftplus) {
    kernels.activate(Activation::kSoftplus, logits.data(), nullptr, scores, count);
    for (float& score : std::span(scores, count)) score = std::sqrt(score);
    return;
  }
  const float greatest = std::ranges::max(logits);
  for (int expert = 0; expert < count; ++expert) scores[expert] = exponential(logits[expert] - greatest);
  kernels.scale(scores, 1 / std::accumulate(scores, scores + count, 0.0F), scores, count);
}

bool is_among_best(std::span<const float> merits, int index, int count) {
  for (int other = 0; other < std::ssize(merits); ++other) {
    count -= merits[other] > merits[index] || (merits[other] == merits[index] && other < index) ? 1 : 0;
  }
  return count > 0;
}

// An insertion sort, in which only a strictly greater merit overtakes.
void choose(const Routing& routing, std::span<const float> merits, std::span<float> group_merits, Choice* choices) {
  const int size = static_cast<int>(merits.size()) / routing.groups;
  const bool all_open = routing.groups_used == routing.groups;
  for (int group = 0; group < routing.groups && !all_open; ++group) {
    const auto of_member = [&](int member) { return merits[group * size + member]; };
    group_merits[group] = merit_of_group(of_member, size, !routing.selection_bias.empty());
  }
  int seen = 0;
  for (int group = 0; group < routing.groups; ++group) {
    if (!all_open && !is_among_best(group_merits, group, routing.groups_used)) continue;
    for (int expert = group * size; expert < (group + 1) * size; ++expert) {
      int place = std::min(seen++, routing.used);
      for (; place > 0 && merits[expert] > merits[choices[place - 1].index]; --place) {
        if (place < routing.used) choices[place] = choices[place - 1];
      }
      if (place < routing.used) choices[place].index = expert;
    }
  }
}

}  // namespace

void route(const RowKernels& kernels, const Routing& routing, Token token, std::span<const float> logits,
           float* scratch, Choice* choices) {
  const size_t experts = logits.size();
  float* scores = scratch;
  float* biased = scratch + experts;
  const bool has_bias = !routing.selection_bias.empty();
  // Then the softmax's denominator cancels, and only the chosen experts need a score.
  const bool over_chosen =
      routing.scores == Routing::Scores::kSoftmax && routing.renormalise && !has_bias && routing.by_token.empty();
  if (!over_chosen) score_all(kernels, routing.scores, logits, scores);
  if (has_bias) kernels.add(scores, routing.selection_bias.data(), biased, static_cast<int>(experts));
  if (routing.by_token.empty()) {
    // Logits rank as their scores do, and still differ where those have saturated.
    choose(routing, has_bias ? std::span<const float>(biased, experts) : logits,
           {scratch + 2 * experts, static_cast<size_t>(routing.groups)}, choices);
  } else {
    const size_t first = static_cast<size_t>(std::max(token, 0)) * routing.used;
    for (int place = 0; place < routing.used; ++place) choices[place].index = routing.by_token[first + place];
  }

  float total = 0;
  for (Choice& choice : std::span(choices, routing.used)) {
    choice.weight = over_chosen ? exponential(logits[choice.index] - logits[choices[0].index]) : scores[choice.index];
    total += choice.weight;
  }
  for (Choice& choice : std::span(choices, routing.used)) {
    if (routing.renormalise) choice.weight /= total + kLeastRoutingTotal;
    if (!routing.factors.empty()) choice.weight *= routing.factors[choice.index];
  }
}

}  // namespace khipu::cpu
