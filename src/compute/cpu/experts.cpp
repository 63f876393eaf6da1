#include "compute/cpu/experts.h"

#include <numeric>

namespace khipu::cpu {

ExpertWeights::ExpertWeights(const Experts& experts, const std::function<Factor(const Linear&)>& hold) : op(&experts) {
  const auto inward_factor = [&](const Linear& linear) {
    const Factor factor = hold(linear);
    input_roundings.include(linear.weight.type);
    reads_floats |= !traits(linear.weight.type).quantised() || !factor.adapted.empty();
    return factor;
  };
  for (const Experts::Expert& expert : experts.experts) {
    inward.push_back({.factor = inward_factor(experts.gated ? expert.gate : expert.up),
                      .up = experts.gated ? std::optional(inward_factor(expert.up)) : std::nullopt,
                      .activation = experts.activation,
                      .limit = experts.limit});
    outward.push_back({.factor = hold(expert.down)});
    inner_roundings.include(expert.down.weight.type);
  }
}

ExpertMixer::ExpertMixer(Workers& workers, Multiplier& multiplier, Buffers buffers, size_t choices)
    : workers_(workers),
      multiplier_(multiplier),
      buffers_(buffers),
      choices_(choices),
      rows_(choices),
      scales_(choices) {}

void ExpertMixer::group_by_expert(size_t experts, int choices) {
  ends_.assign(experts, 0);
  for (int index = 0; index < choices; ++index) ++ends_[choices_[index].index];
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
  for (int index = 0; index < choices; ++index) rows_[index] = ends_[choices_[index].index]++;
}

// Puts a token among the rows of each of its experts, in the forms that their matrices read.
void ExpertMixer::hand_out(const Job& job, int token) {
  const ExpertWeights& weights = *job.weights;
  const Experts& op = *weights.op;
  const std::span<const float> input(job.input[token], op.experts.front().up.weight.columns);
  const int first = token * op.routing.used;
  const int rows = ends_.back();
  for (int index = first; index < first + op.routing.used; ++index) {
    float* copy = buffers_.outer[rows_[index]];
    if (job.adapter_scales != nullptr) scales_[rows_[index]] = job.adapter_scales[token];
    if (op.weighs_input) {
      workers_.kernels.rows.scale(input.data(), choices_[index].weight, copy, static_cast<int>(input.size()));
      multiplier_.round_row(weights.input_roundings, {copy, input.size()}, rows_[index], rows);
      continue;
    }
    if (weights.reads_floats) std::ranges::copy(input, copy);
    if (index == first) {
      multiplier_.round_row(weights.input_roundings, input, rows_[index], rows);
    } else {
      multiplier_.copy_row(weights.input_roundings, input.size(), rows_[first], rows_[index], rows);
    }
  }
}

void ExpertMixer::multiply(std::span<const Product> by_expert, FloatRows input, FloatRows result) {
  products_.clear();
  for (size_t expert = 0; expert < ends_.size(); ++expert) {
    const int first = expert == 0 ? 0 : ends_[expert - 1];
    if (first == ends_[expert]) continue;
    Product& product = products_.emplace_back(by_expert[expert]);
    product.input = {input[first], input.stride};
    product.result = {result[first], result.stride};
    product.first_rounded = first;
    product.adapter_scales = &scales_[first];
    product.tokens = ends_[expert] - first;
  }
  multiplier_.run(products_, ends_.back());
}

void ExpertMixer::run(const Job& job) {
  const ExpertWeights& weights = *job.weights;
  const Experts& op = *weights.op;
  const RowKernels& kernels = workers_.kernels.rows;
  const Matrix& down = op.experts.front().down.weight;
  const int used = op.routing.used;
  const auto tokens = static_cast<int>(job.tokens.size());
  const int choices = tokens * used;
  workers_.for_rows(tokens, [&](int token, int thread) {
    route(kernels, op.routing, job.step->tokens[job.tokens[token]].id, {job.router_logits[token], op.experts.size()},
          buffers_.routing[thread], &choices_[token * used]);
  });
  group_by_expert(op.experts.size(), choices);
  workers_.for_rows(tokens, [&](int token, int) { hand_out(job, token); });

  multiply(weights.inward, buffers_.outer, buffers_.inner);
  workers_.for_rows(choices, [&](int row, int) {
    float* inner = buffers_.inner[row];
    if (!op.gated) kernels.activate(op.activation, inner, nullptr, inner, down.columns);
    multiplier_.round_row(weights.inner_roundings, {inner, static_cast<size_t>(down.columns)}, row, choices);
  });
  multiply(weights.outward, buffers_.inner, buffers_.outer);

  workers_.for_rows(tokens, [&](int token, int) {
    std::fill_n(job.result[token], down.rows, 0.0F);
    for (int index = token * used; index < (token + 1) * used; ++index) {
      kernels.add_scaled(buffers_.outer[rows_[index]], op.weighs_input ? 1 : choices_[index].weight, job.result[token],
                         down.rows);
    }
  });
}

}  // namespace khipu::cpu
