// Routing, Experts, and HeadLinear, which shares products out in the same way.
#include <algorithm>
#include <deque>
#include <numeric>

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/routing.h"
#include "compute/cpu/testing.h"
#include "compute/ops/channels.h"
#include "compute/ops/inputs.h"

namespace khipu::cpu {
namespace {

using Scores = Routing::Scores;

std::vector<Choice> routed(const Routing& routing, const std::vector<float>& logits) {
  std::vector<float> scratch(routing_scratch_floats(logits.size()));
  std::vector<Choice> choices(routing.used);
  route(chosen_kernels().rows, routing, /*token=*/0, logits, scratch.data(), choices.data());
  return choices;
}

std::vector<int> chosen(const Routing& routing, const std::vector<float>& logits) {
  std::vector<int> experts;
  for (const Choice& choice : routed(routing, logits)) experts.push_back(choice.index);
  return experts;
}

TEST(Routing, TiesGoToTheLowerIndex) {
  EXPECT_EQ(chosen({.used = 2}, {0, 0, 0, 0}), (std::vector{0, 1}));
  EXPECT_EQ(chosen({.used = 2}, {0, 1, 1, 1}), (std::vector{1, 2}));
  EXPECT_EQ(chosen({.used = 3, .groups = 3, .groups_used = 2}, {1, 0, 0, 1, 1, 1}), (std::vector{0, 3, 1}));
  EXPECT_EQ(chosen({.scores = Scores::kSigmoid, .used = 1}, {40, 50}), std::vector{1}) << "both scores round to 1";
}

TEST(Routing, AGroupCountsItsBestScoreOrWithABiasItsBestTwo) {
  Routing routing{.scores = Scores::kSigmoid, .used = 2, .groups = 2, .groups_used = 1};
  const std::vector<float> logits = {-9, 3, -9, /**/ 1, -9, 2};
  EXPECT_EQ(chosen(routing, logits), (std::vector{1, 0}));
  routing.selection_bias.assign(6, -5);
  EXPECT_EQ(chosen(routing, logits), (std::vector{5, 3}));
}

TEST(Routing, WeighsByTheScoresWithoutTheBias) {
  // The softmax is 1, 4, 2 and 3 tenths, and the sigmoids are 1/2, 4/5, 2/3 and 3/4.
  const std::vector<float> logits = {std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)};
  const std::vector<float> bias = {1, 0, 0, 0};
  const std::pair<Routing, std::array<double, 2>> cases[] = {
      {{.used = 2}, {4.0 / 7, 3.0 / 7}},
      {{.used = 2, .renormalise = false}, {0.4, 0.3}},
      {{.used = 2, .selection_bias = bias}, {0.2, 0.8}},
      {{.used = 2, .factors = {1, 7, 1, 14}}, {4, 6}},
      {{.scores = Scores::kSigmoid, .used = 2, .renormalise = false}, {0.8, 0.75}},
      {{.scores = Scores::kSigmoid, .used = 2, .selection_bias = bias}, {5.0 / 13, 8.0 / 13}}};
  for (const auto& [routing, weights] : cases) {
    const std::vector<Choice> choices = routed(routing, logits);
    for (const int place : {0, 1}) EXPECT_NEAR(choices[place].weight, weights[place], 1e-5);
  }
  EXPECT_LT(routed({.scores = Scores::kSigmoid, .used = 1}, {-1e9, -1e9})[0].weight, 1e-6);
}

TEST(Routing, AnyLogitsChooseDifferentExpertsThatExist) {
  std::mt19937 random(1);
  const float values[] = {NAN, INFINITY, -INFINITY, 0, 1};
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<float> logits(9);
    for (float& logit : logits) logit = values[random() % 5];
    Routing routing{.scores = static_cast<Scores>(trial % 2), .used = 6, .groups = 3, .groups_used = 2};
    if (trial % 4 > 1) routing.selection_bias.assign(9, 0);
    std::vector<int> experts = chosen(routing, logits);
    std::ranges::sort(experts);
    ASSERT_TRUE(experts[0] >= 0 && experts[5] < 9 && std::ranges::adjacent_find(experts) == experts.end());
  }
}

struct Cut {
  int chunk = 1;
  int threads = 1;
  const Kernels* kernels = nullptr;
};

// The weights are repacked after the first step.
std::vector<float> outputs_of(const Plan& plan, const std::vector<float>& inputs, const Cut& cut) {
  const auto device =
      make_device(plan, {.limits = {cut.chunk, cut.chunk}, .threads = cut.threads, .kernels = cut.kernels});
  std::vector<float> outputs;
  for (size_t at = 0; at < inputs.size(); device->repack(1)) {
    Step step;
    for (; at < inputs.size() && std::ssize(step.tokens) < cut.chunk; at += plan.input_width) {
      step.outputs.push_back(static_cast<int>(step.tokens.size()));
      step.tokens.push_back({.embedding = &inputs[at]});
    }
    const FloatRows rows = device->run(step).output;
    for (const int row : step.outputs) outputs.insert(outputs.end(), rows[row], rows[row] + plan.output_width());
  }
  return outputs;
}

void expect_everywhere(const std::vector<float>& expected, const Plan& plan, const std::vector<float>& inputs) {
  for (const Kernels* kernels : supported_kernels()) {
    for (const Cut& cut : {Cut{1, 2, kernels}, Cut{13, 3, kernels}}) {
      EXPECT_TRUE(same_bits(expected, outputs_of(plan, inputs, cut))) << kernels->name << " by " << cut.chunk;
    }
  }
}

std::vector<double> times(const Linear& linear, const std::vector<double>& input) {
  std::vector<double> result;
  std::vector<float> row(input.size());
  for (int index = 0; index < linear.weight.rows; ++index) {
    dequantize(linear.weight.type, linear.weight.row(index), row);
    result.push_back(std::inner_product(input.begin(), input.end(), row.begin(), double{linear.bias[index]}));
  }
  return result;
}

// For squared ReLU.
std::vector<double> plain_mixture(const Experts& op, std::span<const float> input, const std::vector<float>& logits) {
  std::vector<double> sum(op.experts[0].down.weight.rows);
  for (const Choice& choice : routed(op.routing, logits)) {
    const Experts::Expert& expert = op.experts[choice.index];
    std::vector<double> own(input.begin(), input.end());
    for (double& value : own) value *= op.weighs_input ? choice.weight : 1;
    std::vector<double> inner = times(expert.up, own);
    const std::vector<double> gates = op.gated ? times(expert.gate, own) : inner;
    for (size_t i = 0; i < inner.size(); ++i)
      inner[i] = std::pow(std::max(gates[i], 0.0), 2) * (op.gated ? inner[i] : 1);
    const std::vector<double> result = times(expert.down, inner);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += result[i] * (op.weighs_input ? 1 : choice.weight);
  }
  return sum;
}

TEST(Experts, FollowTheFormulaWithTheSameBitsEverywhere) {
  using enum TensorType;
  constexpr int kExperts = 5;
  constexpr int kTokens = 20;
  const struct {
    TensorType gate, up, down;
    int width, inner;
    bool gated, weighs_input;
    double error;  // 8-bit activations are off by 0.5% in each of the three or four factors of a result
  } cases[] = {{kF32, kF16, kBF16, 37, 21, true, false, 1e-5},    {kF32, kF32, kF32, 37, 21, false, true, 1e-5},
               {kQ4_K, kQ8_0, kQ4_0, 512, 32, true, false, 0.03}, {kF16, kQ8_0, kF16, 64, 19, true, false, 0.03},
               {kQ8_0, kQ8_0, kQ8_0, 288, 32, true, true, 0.03},  {kQ5_0, kQ5_0, kQ6_K, 32, 256, false, false, 0.03}};
  std::mt19937 random(2);
  for (const auto& shape : cases) {
    std::deque<OwnedMatrix> matrices;
    const auto linear = [&](TensorType type, int rows, int columns) {
      return Linear{matrices.emplace_back(random_matrix(random, type, rows, columns)).view,
                    random_floats(random, rows, 0.3F)};
    };
    Experts op{.routing = {.used = 3},
               .activation = Activation::kReluSquared,
               .gated = shape.gated,
               .weighs_input = shape.weighs_input};
    for (int expert = 0; expert < kExperts; ++expert) {
      op.experts.push_back({shape.gated ? linear(shape.gate, shape.inner, shape.width) : Linear(),
                            linear(shape.up, shape.inner, shape.width), linear(shape.down, 23, shape.inner)});
    }
    PlanBuilder builder;
    const Value input = builder.add(Given{shape.width});
    const Plan plan = builder.finish(builder.add(op, {input, builder.add(Slice{0, kExperts}, {input})}));
    const std::vector<float> inputs = random_floats(random, kTokens * shape.width);
    const std::vector<float> found = outputs_of(plan, inputs, {.chunk = kTokens});

    double errors = 0;
    double squares = 0;
    for (size_t token = 0, at = 0; token < kTokens; ++token) {
      const auto row = std::span(inputs).subspan(token * shape.width, shape.width);
      for (const double expected : plain_mixture(op, row, {row.begin(), row.begin() + kExperts})) {
        errors += std::pow(found[at++] - expected, 2);
        squares += expected * expected;
      }
    }
    EXPECT_LT(std::sqrt(errors / squares), shape.error) << traits(shape.gate).name << " of " << shape.width;
    expect_everywhere(found, plan, inputs);
  }
}

TEST(HeadLinear, GivesTheBitsOfALinearForEachHead) {
  using enum TensorType;
  constexpr int kHeads = 3;
  constexpr int kOutputs = 21;
  std::mt19937 random(3);
  for (const auto& [type, width] : {std::pair{kF32, 5}, {kF16, 70}, {kQ8_0, 96}, {kQ4_K, 512}}) {
    const OwnedMatrix weights = random_matrix(random, type, kHeads * kOutputs, width);
    PlanBuilder builder;
    const Value input = builder.add(Given{kHeads * width});
    HeadLinear op;
    std::vector<Value> heads;
    for (int head = 0; head < kHeads; ++head) {
      op.heads.push_back(weights.view.slice_rows(head * kOutputs, kOutputs));
      heads.push_back(builder.add(Linear{op.heads.back()}, {builder.add(Slice{head * width, width}, {input})}));
    }
    const Plan apart = builder.finish(builder.add(Concat{}, heads));
    const Plan together = builder.finish(builder.add(op, {builder.add(Given{kHeads * width})}));
    const std::vector<float> inputs = random_floats(random, 20 * input.width);
    expect_everywhere(outputs_of(apart, inputs, {}), together, inputs);
  }
}

}  // namespace
}  // namespace khipu::cpu
