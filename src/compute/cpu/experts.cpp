#include "compute/cpu/experts.h"

#include <cstring>
#include <numeric>

#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {

ExpertWeights::ExpertWeights(const Experts& experts, WeightStore& store) : op(&experts) {
  for (const Experts::Expert& expert : experts.experts) {
    gates.push_back(&store.add(expert.gate, WeightStore::Use::kProduct));
    ups.push_back(&store.add(expert.up, WeightStore::Use::kProduct));
    downs.push_back(&store.add(expert.down, WeightStore::Use::kProduct));
    input_roundings.include(expert.gate.type);
    input_roundings.include(expert.up.type);
    inner_roundings.include(expert.down.type);
  }
}

ExpertMixer::ExpertMixer(Workers& workers, Multiplier& multiplier, Buffers buffers, size_t choices)
    : workers_(workers), multiplier_(multiplier), choices_(choices), outer_(buffers.outer), inner_(buffers.inner) {}

void ExpertMixer::route(const Experts& op, const float* logits, Choice* choices) {
  const int experts = static_cast<int>(op.experts.size());
  // An insertion sort, in which only a strictly greater logit overtakes. NaN overtakes nothing, and stays in range.
  for (int expert = 0; expert < experts; ++expert) {
    int place = std::min(expert, op.used);
    for (; place > 0 && logits[expert] > logits[choices[place - 1].expert]; --place) {
      if (place < op.used) choices[place] = choices[place - 1];
    }
    if (place < op.used) choices[place].expert = expert;
  }
  const auto odds = [&](int expert) { return twins::exponential(logits[expert] - logits[choices[0].expert]); };
  float total = 0;
  for (int index = 0; index < (op.renormalise ? op.used : experts); ++index) {
    total += odds(op.renormalise ? choices[index].expert : index);
  }
  for (int index = 0; index < op.used; ++index) choices[index].weight = odds(choices[index].expert) / total;
}

void ExpertMixer::group_by_expert(size_t experts, int choices) {
  ends_.assign(experts, 0);
  for (int index = 0; index < choices; ++index) ++ends_[choices_[index].expert];
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
  for (int index = 0; index < choices; ++index) choices_[index].row = ends_[choices_[index].expert]++;
}

void ExpertMixer::multiply(const ExpertWeights& weights, bool gated, int choices) {
  products_.clear();
  for (size_t expert = 0; expert < ends_.size(); ++expert) {
    const int first = expert == 0 ? 0 : ends_[expert - 1];
    if (first == ends_[expert]) continue;
    products_.push_back({.weights = gated ? weights.gates[expert] : weights.downs[expert],
                         .up = gated ? weights.ups[expert] : nullptr,
                         .activation = weights.op->activation,
                         .result = gated ? inner_ : outer_,
                         .first_token = first,
                         .tokens = ends_[expert] - first});
  }
  multiplier_.run(products_, gated ? outer_ : inner_, choices);
}

void ExpertMixer::run(const Job& job) {
  const ExpertWeights& weights = *job.weights;
  const Experts& op = *weights.op;
  const Experts::Expert& shape = op.experts.front();
  const int choices = job.tokens * op.used;
  workers_.for_rows(job.tokens,
                    [&](int token, int) { route(op, job.router_logits[token], &choices_[token * op.used]); });
  group_by_expert(op.experts.size(), choices);

  workers_.for_rows(choices, [&](int index, int) {
    const std::span<const float> input(job.input[index / op.used], shape.up.columns);
    std::ranges::copy(input, outer_[choices_[index].row]);
    multiplier_.round_row(weights.input_roundings, input, choices_[index].row, choices);
  });
  multiply(weights, /*gated=*/true, choices);
  workers_.for_rows(choices, [&](int row, int) {
    multiplier_.round_row(weights.inner_roundings, {inner_[row], static_cast<size_t>(shape.up.rows)}, row, choices);
  });
  multiply(weights, /*gated=*/false, choices);

  workers_.for_rows(job.tokens, [&](int token, int) {
    std::fill_n(job.result[token], shape.down.rows, 0.0F);
    for (const Choice& choice : std::span(choices_).subspan(token * op.used, op.used)) {
      workers_.kernels.rows.add_scaled(outer_[choice.row], choice.weight, job.result[token], shape.down.rows);
    }
  });
}

}  // namespace khipu::cpu
