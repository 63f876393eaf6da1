#include "compute/cpu/experts.h"

#include "compute/cpu/testing.h"

namespace khipu::cpu {
namespace {

// Expert e turns an input of 1 into silu(1) * 10^e.
std::vector<float> mix(std::vector<float> logits, bool renormalise) {
  static constexpr float kOne = 1;
  static constexpr float kPowers[] = {1, 10, 100, 1000};
  const auto scalar = [](const float& value) {
    return Matrix{TensorType::kF32, reinterpret_cast<const std::byte*>(&value), 1, 1};
  };
  Experts op{.used = 2, .renormalise = renormalise};
  for (const float& power : kPowers) op.experts.push_back({scalar(kOne), scalar(kOne), scalar(power)});
  const int tokens = static_cast<int>(logits.size() / op.experts.size());

  Workers workers(chosen_kernels(), 2);
  WeightStore store;
  const ExpertWeights weights(op, store);
  Multiplier multiplier(workers);
  multiplier.allocate();
  const FloatRows outer = workers.allocate_rows(tokens * op.used, 1);
  const FloatRows inner = workers.allocate_rows(tokens * op.used, 1);
  std::vector<float> input(tokens, 1);
  std::vector<float> result(tokens);
  ExpertMixer(workers, multiplier, {outer, inner}, tokens * op.used)
      .run({&weights, tokens, {input.data(), 1}, {logits.data(), 4}, {result.data(), 1}});
  for (float& value : result) value *= 1 + std::exp(-1.0F);
  return result;
}

TEST(Experts, TiesGoToTheLowerIndex) {
  const std::vector<float> result = mix({0, 0, 0, 0, /**/ 0, 1, 1, 1, /**/ 1, 0, 0, 1}, true);
  EXPECT_NEAR(result[0], (1 + 10) / 2.0, 1e-3);
  EXPECT_NEAR(result[1], (10 + 100) / 2.0, 1e-3);
  EXPECT_NEAR(result[2], (1 + 1000) / 2.0, 1e-3);
}

TEST(Experts, WeightsAreASoftmaxOverTheChosenOrOverAll) {
  const std::vector<float> logits = {std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)};
  EXPECT_NEAR(mix(logits, true)[0], (4 * 10 + 3 * 1000) / 7.0, 1e-3);
  EXPECT_NEAR(mix(logits, false)[0], (4 * 10 + 3 * 1000) / 10.0, 1e-3);
}

TEST(Experts, ANanLogitSpoilsOnlyItsOwnToken) {
  const std::vector<float> result = mix({NAN, NAN, NAN, NAN, /**/ 0, 0, 1, 1}, true);
  EXPECT_TRUE(std::isnan(result[0]));
  EXPECT_NEAR(result[1], (100 + 1000) / 2.0, 1e-3);
}

}  // namespace
}  // namespace khipu::cpu
