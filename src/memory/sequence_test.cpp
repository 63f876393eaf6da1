#include "memory/sequence.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "base/bytes.h"

namespace khipu {
namespace {

constexpr int kRows = 4;

// A row holds its own token.
std::byte* row_of(const Sequence& sequence, int row) {
  return sequence.pages()[row / kRows].get() + row % kRows * sizeof(Token);
}

void append(Sequence& sequence, const std::vector<Token>& tokens) {
  sequence.reserve(static_cast<int>(tokens.size()));
  for (int row = sequence.length(); const Token token : tokens) store_unaligned(row_of(sequence, row++), token);
  sequence.commit(tokens);
}

TEST(Sequence, AForkCopiesOnlyThePageThatItWritesInto) {
  PagePool pool(kRows * sizeof(Token), kRows);
  Sequence parent(pool);
  append(parent, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  Sequence child = parent;
  EXPECT_EQ(pool.audit().live_pages, 3);
  append(child, {10});
  EXPECT_EQ(pool.audit().live_pages, 4);
  EXPECT_EQ(child.pages()[1], parent.pages()[1]);
  append(parent, {11});
  EXPECT_EQ(pool.audit().live_pages, 4);
}

TEST(Sequence, MemoryFollowsTheTokensHeld) {
  PagePool pool(kMiB, kRows);
  Sequence sequence(pool);
  EXPECT_EQ(pool.audit().pool_bytes, 0);
  append(sequence, std::vector<Token>(5 * kRows));
  EXPECT_EQ(pool.audit().pool_bytes, 6 * kMiB);
  sequence.truncate(1);
  EXPECT_EQ(pool.audit().pool_bytes, 2 * kMiB);
  sequence.truncate(0);
  EXPECT_EQ(pool.audit().pool_bytes, 0);
}

TEST(Sequence, RandomForksCutsAndAppendsNeverDisturbEachOther) {
  std::mt19937 random(11);
  PagePool pool(700 * kKiB, kRows);
  std::vector<Sequence> sequences(5, Sequence(pool));
  std::vector<std::vector<Token>> expected(sequences.size());
  for (Token round = 0; round < 400; ++round) {
    const size_t index = random() % sequences.size();
    const size_t other = random() % sequences.size();
    if (round % 4 == 0) {
      sequences[index] = sequences[other];
      expected[index] = expected[other];
    } else if (round % 4 == 1) {
      expected[index].resize(random() % (expected[index].size() + 1));
      sequences[index].truncate(static_cast<int>(expected[index].size()));
    } else {
      const std::vector<Token> tokens(random() % 7, round);
      append(sequences[index], tokens);
      expected[index].insert(expected[index].end(), tokens.begin(), tokens.end());
    }

    std::set<Page> held;
    for (size_t each = 0; each < sequences.size(); ++each) {
      std::vector<Token> rows(sequences[each].length());
      for (int row = 0; row < sequences[each].length(); ++row)
        rows[row] = load_unaligned<Token>(row_of(sequences[each], row));
      ASSERT_EQ(rows, expected[each]) << "round " << round;
      held.insert(sequences[each].pages().begin(), sequences[each].pages().end());
    }
    const PagePool::Audit audit = pool.audit();
    ASSERT_EQ(audit.live_pages, held.size());
    ASSERT_EQ(audit.live_pages + audit.free_pages, audit.pool_pages);
  }
}

}  // namespace
}  // namespace khipu
