#include "compute/cpu/attention.h"

#include <numeric>

#include "compute/cpu/testing.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {
namespace {

struct Case {
  std::string name;
  Track track;
  int heads = 0;
  int tokens = 0;
  int window = 0;
  bool alibi = false;
};

class AttentionTest : public testing::TestWithParam<Case> {
 protected:
  AttentionTest() {
    for (int head = 0; head < case_.heads && case_.alibi; ++head)
      op_.alibi_slopes.push_back(0.3F / static_cast<float>(1 + head));
  }

  // The results of the tokens from `first_wanted` on, read `chunk` at a time into pages that start as NaN.
  std::vector<float> run(const Kernels& kernels, int threads, int chunk, int first_wanted) {
    Workers workers{kernels, ThreadPool(threads)};
    Attention attention(workers, {&track_, 1});
    const PlacedTrack placed{track_, 64};
    std::vector<std::vector<std::byte>> pages(divide_up(case_.tokens, kPageRows),
                                              std::vector(placed.offset + track_.page_bytes(), std::byte{0xff}));
    std::vector<float> result((case_.tokens - first_wanted) * result_width_);
    Step step{.pages = {nullptr}};
    for (auto& page : pages) step.pages.push_back(page.data());
    for (int first = 0; first < case_.tokens; first += chunk) {
      step.tokens.clear();
      std::vector<int> wanted;
      for (int row = first; row < std::min(first + chunk, case_.tokens); ++row) {
        step.tokens.push_back({.position = row, .row = row, .first_page = 1});
        attention.store(placed, step, row - first, {key(row, 0), value(row, 0)}, 0);
        if (row >= first_wanted) wanted.push_back(row - first);
      }
      if (wanted.empty()) continue;
      const int row = first + wanted[0];
      attention.attend({&op_,
                        &placed,
                        case_.heads,
                        &step,
                        wanted,
                        {&queries_[row * query_width_], query_width_},
                        {&result[(row - first_wanted) * result_width_], result_width_}});
    }
    return result;
  }

  // The textbook formula in doubles, on rows as their types round them.
  std::vector<double> reference(int token, int head) {
    const int shared = head / (case_.heads / track_.heads);
    std::vector<double> sums(track_.value_width);
    double total = 0;
    for (int row = case_.window == 0 ? 0 : std::max(token + 1 - case_.window, 0); row <= token; ++row) {
      const std::vector<float> stored_key = as_stored(track_.key_type, key(row, shared), track_.key_width);
      const double product = std::inner_product(stored_key.begin(), stored_key.end(),
                                                &queries_[token * query_width_ + head * track_.key_width], 0.0);
      const double weight =
          std::exp(product * op_.scale - (case_.alibi ? op_.alibi_slopes[head] * static_cast<double>(token - row) : 0));
      const std::vector<float> stored_value = as_stored(track_.value_type, value(row, shared), track_.value_width);
      for (int i = 0; i < track_.value_width; ++i) sums[i] += weight * stored_value[i];
      total += weight;
    }
    for (double& sum : sums) sum /= total;
    return sums;
  }

  static std::vector<float> as_stored(TensorType type, const float* row, size_t width) {
    std::vector<std::byte> bytes(row_bytes(type, width));
    std::vector<float> values(width);
    quantize(type, {row, width}, bytes.data());
    dequantize(type, bytes.data(), values);
    return values;
  }

  float* key(int row, int head) { return &keys_[(row * track_.heads + head) * track_.key_width]; }
  float* value(int row, int head) { return &values_[(row * track_.heads + head) * track_.value_width]; }

  const Case case_ = GetParam();
  const Track track_ = case_.track;
  const size_t query_width_ = case_.heads * track_.key_width;
  const size_t result_width_ = case_.heads * track_.value_width;
  const int first_wanted_ = case_.tokens - 23;
  Attend op_{.scale = 0.3F, .window = case_.window};
  std::mt19937 random_{5};
  std::vector<float> queries_ = random_floats(random_, case_.tokens* query_width_);
  std::vector<float> keys_ = random_floats(random_, case_.tokens* track_.heads* track_.key_width);
  std::vector<float> values_ = random_floats(random_, case_.tokens* track_.heads* track_.value_width);
};

TEST_P(AttentionTest, TheTwinIsSoftmaxAttention) {
  const std::vector<float> result = run(twins::kernels(), 1, case_.tokens, first_wanted_);
  for (const int token : {first_wanted_, case_.tokens - 1}) {
    for (int head = 0; head < case_.heads; ++head) {
      const std::vector<double> expected = reference(token, head);
      for (int i = 0; i < track_.value_width; ++i) {
        // Scores of up to 10 carry an error near 1e-6, and so do their weights, relatively.
        ASSERT_NEAR(result[(token - first_wanted_) * result_width_ + head * track_.value_width + i], expected[i], 2e-5);
      }
    }
  }
}

TEST_P(AttentionTest, GivesTheSameBitsHoweverTheWorkIsCut) {
  const std::vector<float> expected = run(twins::kernels(), 1, case_.tokens, first_wanted_);
  for (const Kernels* kernels : vector_kernels()) {
    for (const auto& [threads, chunk] : {std::pair{1, case_.tokens}, {3, 1}, {2, 7}}) {
      EXPECT_TRUE(same_bits(expected, run(*kernels, threads, chunk, first_wanted_)))
          << kernels->name << ", " << threads << " threads, chunks of " << chunk;
    }
  }
}

TEST_P(AttentionTest, ALaterInfinityDoesNotReachEarlierTokens) {
  std::vector<float> expected = run(twins::kernels(), 1, case_.tokens, first_wanted_);
  *key(case_.tokens - 1, 0) = *value(case_.tokens - 1, 0) = INFINITY;
  std::vector<float> found = run(*supported_kernels().back(), 1, case_.tokens, first_wanted_);
  expected.resize(expected.size() - result_width_);
  found.resize(expected.size());
  EXPECT_TRUE(same_bits(expected, found));
}

using enum TensorType;

INSTANTIATE_TEST_SUITE_P(
    Shapes, AttentionTest,
    testing::Values(Case{"FirstTokens", {2, 64, 64}, 8, 23}, Case{"AcrossAPage", {1, 32, 32, kF32, kF32}, 7, 75},
                    Case{"AcrossSegments", {1, 16, 16}, 3, 1030}, Case{"OddWidths", {3, 24, 40, kBF16, kBF16}, 3, 70},
                    Case{"WideHeads", {1, 80, 112}, 1, 130}, Case{"ManyHeadsOnOne", {1, 8, 8}, 50, 30},
                    Case{"WindowLeavesASegment", {1, 16, 16}, 2, 600, 77}, Case{"TinyWindow", {1, 16, 16}, 1, 140, 2},
                    Case{"Alibi", {3, 16, 16}, 6, 520, 0, true}, Case{"Q8_0AndQ4_0", {2, 64, 32, kQ8_0, kQ4_0}, 4, 70},
                    Case{"Q4_1AndQ5_0", {1, 32, 64, kQ4_1, kQ5_0}, 2, 70},
                    Case{"Q5_1AndIq4", {1, 32, 32, kQ5_1, kIQ4_NL}, 2, 70}),
    [](const auto& named) { return named.param.name; });

}  // namespace
}  // namespace khipu::cpu
