#include "compute/cpu/attention.h"

#include <algorithm>
#include <numeric>

#include "compute/cpu/testing.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {
namespace {

enum class Extra { kNone, kAlibi, kDistanceBiases, kSinks, kSoftCap };

struct Case {
  std::string name;
  Track track;
  int heads = 0;
  int tokens = 0;
  Window window;
  Extra extra = Extra::kNone;
};

constexpr int kBiasReach = 20;

class AttentionTest : public testing::TestWithParam<Case> {
 protected:
  AttentionTest() {
    track_.page_offset = 64;
    for (int head = 0; head < case_.heads && case_.extra == Extra::kAlibi; ++head) {
      op_.alibi_slopes.push_back(0.3F / static_cast<float>(1 + head));
    }
    if (case_.extra == Extra::kDistanceBiases) {
      op_.distance_biases = random_floats(random_, case_.heads * (2 * kBiasReach + 1));
    }
    if (case_.extra == Extra::kSinks) op_.sinks = random_floats(random_, case_.heads, 3);
    if (case_.extra == Extra::kSoftCap) op_.soft_cap = 2;
  }

  bool causal() const { return track_.life == Track::Life::kSequence; }

  // The results of the last tokens, read `chunk` at a time into pages that start as NaN.
  std::vector<float> run(const Kernels& kernels, int threads, int chunk) {
    Workers workers(kernels, threads);
    Attention attention(workers, {&track_, 1});
    std::vector<std::vector<std::byte>> pages(divide_up(case_.tokens, kPageRows),
                                              std::vector(track_.page_offset + track_.page_bytes(), std::byte{0xff}));
    std::vector<int> positions(pages.size() * kPageRows);
    std::iota(positions.begin(), positions.end(), 0);
    std::vector<float> result((case_.tokens - first_wanted_) * result_width_);
    Step step{.pages = {nullptr}, .page_starts = {1}};
    for (auto& page : pages) step.pages.push_back(page.data());
    for (int first = 0, end = 0; first < case_.tokens; first = end) {
      end = causal() ? std::min(first + chunk, case_.tokens) : case_.tokens;
      step.tokens.clear();
      step.sequences = {{.tokens = end - first, .rows = end, .positions = positions.data()}};
      std::vector<int> wanted;
      for (int row = first; row < end; ++row) {
        step.tokens.push_back({.position = row, .row = row});
        attention.store(track_, step, row - first, {key(row, 0), value(row, 0)}, 0);
        if (row >= first_wanted_) wanted.push_back(row - first);
      }
      if (wanted.empty()) continue;
      const int row = first + wanted[0];
      const FloatRows queries{&queries_[row * query_width_], query_width_};
      const FloatRows rows{&result[(row - first_wanted_) * result_width_], result_width_};
      attention.attend({&op_, &track_, case_.heads, &step, wanted, queries, rows});
    }
    return result;
  }

  bool sees(int token, int row) const {
    if (causal() && row > token) return false;
    const int size = case_.window.size;
    switch (case_.window.kind) {
      case Window::Kind::kSliding:
        return token - row < size;
      case Window::Kind::kChunked:
        return token / size == row / size;
      case Window::Kind::kSymmetric:
        return std::abs(token - row) <= size / 2;
      default:
        return true;
    }
  }

  double score(double product, int head, int distance) const {
    const double scaled = product * op_.scale;
    switch (case_.extra) {
      case Extra::kAlibi:
        return scaled - op_.alibi_slopes[head] * static_cast<double>(std::abs(distance));
      case Extra::kSoftCap:
        return op_.soft_cap * std::tanh(scaled / op_.soft_cap);
      case Extra::kDistanceBiases:
        return scaled + op_.distance_biases[head * (2 * kBiasReach + 1) + kBiasReach +
                                            std::clamp(distance, -kBiasReach, kBiasReach)];
      default:
        return scaled;
    }
  }

  // The textbook formula in doubles, on rows as their types round them.
  std::vector<double> reference(int token, int head) {
    const int shared = head / (case_.heads / track_.heads);
    std::vector<double> sums(track_.value_width);
    const std::vector<double> query = as_multiplied(&queries_[token * query_width_ + head * track_.key_width]);
    double total = op_.sinks.empty() ? 0 : std::exp(static_cast<double>(op_.sinks[head]));
    for (int row = 0; row < case_.tokens; ++row) {
      if (!sees(token, row)) continue;
      const std::vector<float> stored_key = as_stored(track_.key_type, key(row, shared), track_.key_width);
      const double product = std::inner_product(query.begin(), query.end(), stored_key.begin(), 0.0);
      const double weight = std::exp(score(product, head, row - token));
      const std::vector<float> stored_value =
          track_.values_in_keys ? stored_key : as_stored(track_.value_type, value(row, shared), track_.value_width);
      for (int i = 0; i < track_.value_width; ++i) sums[i] += weight * stored_value[i];
      total += weight;
    }
    for (double& sum : sums) sum /= total;
    return sums;
  }

  // For quantised keys, in 127 steps up to the greatest of each 32 channels.
  std::vector<double> as_multiplied(const float* query) const {
    std::vector<double> values(query, query + track_.key_width);
    for (size_t first = 0; first < values.size() && traits(track_.key_type).quantised(); first += 32) {
      const std::span block(&values[first], 32);
      const double step = std::abs(std::ranges::max(block, {}, [](double value) { return std::abs(value); })) / 127;
      for (double& value : block) value = std::round(value / step) * step;
    }
    return values;
  }

  static std::vector<float> as_stored(TensorType type, const float* row, size_t width) {
    std::vector<std::byte> bytes(row_bytes(type, width));
    std::vector<float> values(width);
    quantize_for_cache(type, {row, width}, bytes.data());
    dequantize(type, bytes.data(), values);
    return values;
  }

  float* key(int row, int head) { return &keys_[(row * track_.heads + head) * track_.key_width]; }
  float* value(int row, int head) { return &values_[(row * track_.heads + head) * track_.value_width]; }

  const Case case_ = GetParam();
  Track track_ = case_.track;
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
  const std::vector<float> result = run(twins::kernels(), 1, case_.tokens);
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
  const std::vector<float> expected = run(twins::kernels(), 1, case_.tokens);
  for (const Kernels* kernels : vector_kernels()) {
    for (const auto& [threads, chunk] : {std::pair{1, case_.tokens}, {3, 1}, {2, 7}}) {
      EXPECT_TRUE(same_bits(expected, run(*kernels, threads, chunk)))
          << kernels->name << ", " << threads << " threads, chunks of " << chunk;
    }
  }
}

TEST_P(AttentionTest, ALaterInfinityDoesNotReachEarlierTokens) {
  if (!causal()) return;
  std::vector<float> expected = run(twins::kernels(), 1, case_.tokens);
  *key(case_.tokens - 1, 0) = *value(case_.tokens - 1, 0) = INFINITY;
  std::vector<float> found = run(*supported_kernels().back(), 1, case_.tokens);
  expected.resize(expected.size() - result_width_);
  found.resize(expected.size());
  EXPECT_TRUE(same_bits(expected, found));
}

using enum TensorType;

Track encoders(Track track) {
  track.life = Track::Life::kStep;
  return track;
}

Track latent(Track track) {
  track.values_in_keys = true;
  return track;
}

const Case kCases[] = {{"FirstTokens", {2, 64, 64}, 8, 23},
                       {"AcrossAPage", {1, 32, 32, kF32, kF32}, 7, 75},
                       {"AcrossSegments", {1, 16, 16}, 3, 1030},
                       {"OddWidths", {3, 24, 40, kBF16, kBF16}, 3, 70},
                       {"WideHeads", {1, 80, 112}, 1, 130},
                       {"ManyHeadsOnOne", {1, 8, 8}, 50, 30},
                       {"WindowLeavesASegment", {1, 16, 16}, 2, 600, Window::sliding(77)},
                       {"TinyWindow", {1, 16, 16}, 1, 140, Window::sliding(2)},
                       {"AcrossAChunkEdge", {1, 16, 16}, 2, 110, {Window::Kind::kChunked, 50}},
                       {"Alibi", {3, 16, 16}, 6, 520, {}, Extra::kAlibi},
                       {"Sinks", {2, 16, 16}, 4, 520, {}, Extra::kSinks},
                       {"SoftCap", {1, 16, 16}, 2, 70, {}, Extra::kSoftCap},
                       {"Latent", latent({1, 40, 24}), 4, 70},
                       {"LatentQ8_0", latent({1, 96, 64, kQ8_0}), 2, 70},
                       {"Encoder", encoders({2, 16, 16}), 2, 70, {}, Extra::kDistanceBiases},
                       {"SymmetricWindow", encoders({1, 16, 16}), 2, 80, {Window::Kind::kSymmetric, 10}},
                       {"Q8_0AndQ4_0", {2, 64, 32, kQ8_0, kQ4_0}, 4, 70},
                       {"Q4_1AndQ5_0", {1, 32, 64, kQ4_1, kQ5_0}, 2, 70},
                       {"Q5_1AndIq4", {1, 32, 32, kQ5_1, kIQ4_NL}, 2, 70},
                       {"WideQ4_0AndQ8_0", {1, 288, 96, kQ4_0, kQ8_0}, 3, 70},
                       {"Q5_0AndQ4_1InAWindow", {1, 32, 32, kQ5_0, kQ4_1}, 4, 140, Window::sliding(50)},
                       {"Iq4AndQ5_1", {1, 32, 32, kIQ4_NL, kQ5_1}, 1, 70},
                       {"F16AndQ8_0", {1, 32, 32, kF16, kQ8_0}, 2, 70}};

INSTANTIATE_TEST_SUITE_P(Shapes, AttentionTest, testing::ValuesIn(kCases),
                         [](const auto& named) { return named.param.name; });

}  // namespace
}  // namespace khipu::cpu
