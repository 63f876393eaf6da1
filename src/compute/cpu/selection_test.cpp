// Select and the attention that follows it, over texts long enough to be cut into parts and segments.
#include "compute/ops/selection.h"

#include <algorithm>
#include <numeric>

#include "base/bytes.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/gathering.h"
#include "compute/cpu/testing.h"
#include "compute/ops/attention.h"
#include "compute/ops/channels.h"
#include "compute/ops/inputs.h"

namespace khipu::cpu {
namespace {

struct Case {
  std::string name;
  Select select;
  int stride = 1;
};

constexpr int kTokens = 2300;
constexpr int kWanted = 3;  // the last tokens
constexpr int kHeads = 2;
constexpr int kWidth = 5;
// A token's input: its key and row, its queries, and their weights.
constexpr int kQueries = kWidth, kWeights = kQueries + kHeads * kWidth, kInput = kWeights + kHeads;
constexpr float kScale = 0.1F;

class SelectionTest : public testing::TestWithParam<Case> {
 protected:
  // Small whole numbers, so that scores are exact and often tie.
  SelectionTest() : inputs_(kTokens * kInput) {
    std::mt19937 random(7);
    for (float& value : inputs_) value = static_cast<float>(random() % 7) - 3;
    PlanBuilder builder;
    const Value input = builder.add(Given{kInput});
    const auto part = [&](int first, int count) { return builder.add(Slice{first, count}, {input}); };
    Track track{1, kWidth, kWidth, TensorType::kF16};
    track.values_in_keys = track.gathered = true;
    track.stride = GetParam().stride;
    Select select = op_;
    select.track = builder.add_track(track);
    builder.add(Store{select.track}, {part(0, kWidth)});
    std::vector<Value> scored = {part(kQueries, kHeads * kWidth)};
    if (op_.score == Select::Score::kWeighted) scored.push_back(part(kWeights, kHeads));
    const Value lists = builder.add(select, scored);
    const Attend attend{.track = select.track, .scale = kScale, .gathering = Gathering{.run = op_.block}};
    const Value mixed = builder.add(attend, {part(kQueries, kWidth), builder.add(Slice{0, op_.count}, {lists})});
    plan_ = builder.finish(builder.add(Concat{}, {mixed, lists}));
    page_bytes_ = builder.memory().tables[kFirstSequenceTable].page_bytes;
  }

  // The wanted tokens' rows, end to end. Pages start as NaN.
  std::vector<float> run(const Kernels& kernels, int threads, int chunk) const {
    const auto device = make_device(plan_, {{chunk, kWanted}, threads, nullptr, &kernels});
    std::vector<std::vector<std::byte>> pages(divide_up(kTokens, kPageRows), std::vector(page_bytes_, std::byte{0xff}));
    Step step{.page_starts = {0, 0, 0}};
    for (auto& page : pages) step.pages.push_back(page.data());
    std::vector<float> results;
    for (int first = 0; first < kTokens; first += chunk) {
      const int end = std::min(first + chunk, kTokens);
      step.tokens.clear();
      step.outputs.clear();
      step.sequences = {{.tokens = end - first, .rows = end}};
      for (int row = first; row < end; ++row) {
        step.tokens.push_back({.embedding = &inputs_[row * kInput], .position = row, .row = row});
        if (row >= kTokens - kWanted) step.outputs.push_back(row - first);
      }
      const FloatRows rows = device->run(step).output;
      for (size_t row = 0; row < step.outputs.size(); ++row) {
        results.insert(results.end(), rows[row], rows[row] + plan_.output_width());
      }
    }
    return results;
  }

  const float* key(int row) const { return &inputs_[((row + 1) * GetParam().stride - 1) * kInput]; }

  double product(int token, int head, int row) const {
    return std::inner_product(key(row), key(row) + kWidth, &inputs_[token * kInput + kQueries + head * kWidth], 0.0);
  }

  double score(int token, int list, int row) const {
    if (op_.score == Select::Score::kByHead) return product(token, list, row);
    double sum = 0;
    for (int head = 0; head < kHeads; ++head) {
      const double weight = op_.score == Select::Score::kWeighted ? inputs_[token * kInput + kWeights + head] : 1;
      sum += weight * std::max(product(token, head, row), 0.0);
    }
    return sum;
  }

  std::vector<int> best_blocks(int token, int list) const {
    const int rows = (token + 1) / GetParam().stride;
    std::vector<double> scores(divide_up(rows, op_.block), -INFINITY);
    for (int row = 0; row < rows; ++row)
      scores[row / op_.block] = std::max(scores[row / op_.block], score(token, list, row));
    std::fill(scores.end() - op_.newest, scores.end(), INFINITY);
    std::vector<int> blocks(scores.size());
    std::iota(blocks.begin(), blocks.end(), 0);
    std::ranges::stable_sort(blocks, std::greater(), [&](int block) { return scores[block]; });
    blocks.resize(std::min<size_t>(blocks.size(), op_.count));
    std::ranges::sort(blocks);
    return blocks;
  }

  double attended(int token, int channel) const {
    double sum = 0, total = 0;
    for (const int block : best_blocks(token, 0)) {
      for (int row = block * op_.block; row < std::min((block + 1) * op_.block, (token + 1) / GetParam().stride);
           ++row) {
        const double weight = std::exp(kScale * product(token, 0, row));
        sum += weight * key(row)[channel];
        total += weight;
      }
    }
    return sum / total;
  }

  const Select op_ = GetParam().select;
  std::vector<float> inputs_;
  Plan plan_;
  size_t page_bytes_ = 0;
};

TEST_P(SelectionTest, ListsWhatAStableSortDoesAndReadsJustThat) {
  const std::vector<float> results = run(*supported_kernels().front(), 1, 512);
  for (int token = kTokens - kWanted; token < kTokens; ++token) {
    const float* row = &results[(token - kTokens + kWanted) * plan_.output_width()];
    for (int channel = 0; channel < kWidth; ++channel) EXPECT_NEAR(row[channel], attended(token, channel), 1e-5);
    for (int list = 0; list < (plan_.output_width() - kWidth) / op_.count; ++list) {
      std::vector<int> expected = best_blocks(token, list), found(op_.count);
      expected.resize(op_.count, kNoEntry);
      std::transform(row + kWidth + list * op_.count, row + kWidth + (list + 1) * op_.count, found.begin(), from_entry);
      EXPECT_EQ(found, expected);
    }
  }
}

TEST_P(SelectionTest, GivesTheSameBitsHoweverItIsCut) {
  const auto bits = [](const std::vector<float>& values) {
    std::vector<int> words(values.size());
    std::ranges::transform(values, words.begin(), from_entry);
    return words;
  };
  const std::vector<int> expected = bits(run(*supported_kernels().front(), 1, 512));
  for (const Kernels* kernels : vector_kernels()) {
    EXPECT_EQ(bits(run(*kernels, 3, 2299)), expected) << kernels->name;
    EXPECT_EQ(bits(run(*kernels, 2, 100)), expected) << kernels->name;
  }
}

using enum Select::Score;

INSTANTIATE_TEST_SUITE_P(Selection, SelectionTest,
                         testing::Values(Case{"few_rows", {.count = 9}}, Case{"two_segments", {.count = 700}},
                                         Case{"all_rows", {.count = 2400}},
                                         Case{"blocks", {.score = kByHead, .count = 50, .block = 11, .newest = 2}},
                                         Case{"groups", {.score = kSummed, .count = 40}, 3},
                                         Case{"groups_of_two_pages", {.count = 5}, 128}),
                         [](const auto& named) { return named.param.name; });

}  // namespace
}  // namespace khipu::cpu
