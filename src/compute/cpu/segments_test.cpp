// How attention is shared out: among sequences with a common start, and among many threads.
#include "compute/cpu/segments.h"

#include <atomic>
#include <list>
#include <numeric>

#include "compute/cpu/attention.h"
#include "compute/cpu/testing.h"

namespace khipu::cpu {
namespace {

constexpr int kWidth = 16;
constexpr int kHeads = 3;

std::atomic<int> pages_read = 0;

Kernels counting_kernels() {
  Kernels kernels = *supported_kernels().back();
  kernels.attend = [](const AttentionTask& task) {
    pages_read += std::max(task.end_page - task.first_page, 0);
    supported_kernels().back()->attend(task);
  };
  return kernels;
}

class SegmentsTest : public testing::Test {
 protected:
  struct Sequence {
    std::vector<std::byte*> pages;
    int rows;
    int tokens;  // the last rows, whose queries the step has
    std::vector<float> queries;
  };

  // It has the first `shared_pages` of `other`, and random rows in the rest.
  Sequence sequence(int rows, int tokens, const Sequence& other = {}, int shared_pages = 0) {
    Sequence made{{other.pages.begin(), other.pages.begin() + shared_pages},
                  rows,
                  tokens,
                  random_floats(random_, tokens * kHeads * kWidth)};
    while (made.pages.size() < static_cast<size_t>(divide_up(rows, kPageRows))) {
      std::vector<float>& page = pages_.emplace_back(random_floats(random_, track_.page_bytes() / sizeof(float)));
      made.pages.push_back(reinterpret_cast<std::byte*>(page.data()));
    }
    return made;
  }

  std::vector<float> together(const std::vector<Sequence>& sequences, int threads) {
    std::vector<int> positions(std::ranges::max(sequences, {}, &Sequence::rows).pages.size() * kPageRows);
    std::iota(positions.begin(), positions.end(), 0);
    Step step;
    std::vector<float> queries;
    for (const Sequence& one : sequences) {
      for (int row = one.rows - one.tokens; row < one.rows; ++row) {
        step.tokens.push_back({.position = row, .row = row, .sequence = static_cast<int>(step.sequences.size())});
      }
      step.sequences.push_back({.tokens = one.tokens, .rows = one.rows, .positions = positions.data()});
      step.page_starts.push_back(step.pages.size());
      step.pages.insert(step.pages.end(), one.pages.begin(), one.pages.end());
      queries.insert(queries.end(), one.queries.begin(), one.queries.end());
    }
    std::vector<int> tokens(step.tokens.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    std::vector<float> result(queries.size());
    pages_read = 0;
    Workers workers(kernels_, threads);
    Attention(workers, {&track_, 1})
        .attend({&op_,
                 &track_,
                 kHeads,
                 &step,
                 tokens,
                 {queries.data(), kHeads * kWidth},
                 {result.data(), kHeads * kWidth}});
    return result;
  }

  std::vector<float> one_by_one(const std::vector<Sequence>& sequences) {
    std::vector<float> results;
    for (const Sequence& one : sequences) std::ranges::copy(together({one}, 1), std::back_inserter(results));
    return results;
  }

  const Kernels kernels_ = counting_kernels();
  const Track track_{1, kWidth, kWidth, TensorType::kF32, TensorType::kF32};
  Attend op_{.scale = 0.3F};
  std::mt19937 random_{7};
  std::list<std::vector<float>> pages_;
};

TEST_F(SegmentsTest, ACommonStartIsReadOnceWhereverItsSequencesAreInTheStep) {
  const Sequence first = sequence(3 * kSegmentRows + 1, 1);
  const std::vector<Sequence> sequences = {first, sequence(kSegmentRows + 1, 1),
                                           sequence(3 * kSegmentRows + 1, 1, first, kSegmentPages + 3),
                                           sequence(3 * kSegmentRows + 1, 1, first, 3 * kSegmentPages)};
  const std::vector<float> expected = one_by_one(sequences);
  EXPECT_TRUE(same_bits(expected, together(sequences, 2)));
  // Three segments for the first, one for the second, two for the third, and a last page for each.
  EXPECT_EQ(pages_read, 6 * kSegmentPages + 4);
}

TEST_F(SegmentsTest, SharingChangesNoBitInAnyTreeOfSequences) {
  const auto up_to = [&](int most) { return std::uniform_int_distribution(0, most)(random_); };
  for (int round = 0; round < 40; ++round) {
    op_.window = round % 4 == 1 ? Window::sliding(600 + up_to(600)) : Window{};
    op_.alibi_slopes.assign(round % 8 == 2 ? kHeads : 0, 0.01F);
    std::vector<Sequence> sequences = {sequence(1000 + up_to(700), 1)};
    for (int more = up_to(6); more >= 0; --more) {
      const Sequence parent = sequences[up_to(static_cast<int>(sequences.size()) - 1)];
      const int shared = std::max(parent.rows / kPageRows - up_to(1) * up_to(12), 0);
      const int tokens = 1 + up_to(1) * up_to(20);
      sequences.push_back(sequence(shared * kPageRows + tokens + up_to(1) * up_to(600), tokens, parent, shared));
    }
    std::ranges::shuffle(sequences, random_);
    const std::vector<float> expected = one_by_one(sequences);
    EXPECT_TRUE(same_bits(expected, together(sequences, 1 + round % 3))) << "round " << round;
  }
}

TEST_F(SegmentsTest, QueriesAreSplitOnlyForThreadsThatWouldBeIdle) {
  const std::vector<Sequence> sequences = {sequence(2 * kSegmentRows, 1)};
  const std::vector<float> expected = one_by_one(sequences);
  together(sequences, 2);
  EXPECT_EQ(pages_read, 2 * kSegmentPages);
  EXPECT_TRUE(same_bits(expected, together(sequences, 2 * kHeads)));
  EXPECT_EQ(pages_read, 2 * kSegmentPages * kHeads);
}

TEST_F(SegmentsTest, MoreSegmentsThanPartialResultsGoInWaves) {
  Sequence deep = sequence(kSegmentRows + 7 * kPageRows, 2);
  // The same 15 pages over and over: no two neighbouring segments are alike, and the test needs little memory.
  while (deep.pages.size() < 300 * kSegmentPages) deep.pages.push_back(deep.pages[deep.pages.size() - 15]);
  deep.rows = 300 * kSegmentRows;
  const std::vector<Sequence> sequences = {sequence(700, 1), deep, sequence(30, 1)};
  const std::vector<float> expected = one_by_one(sequences);
  EXPECT_TRUE(same_bits(expected, together(sequences, 2)));
}

}  // namespace
}  // namespace khipu::cpu
