#include "memory/sequence.h"

#include <gtest/gtest.h>

#include "memory/testing.h"

namespace khipu {
namespace {

constexpr int kTable = kFirstSequenceTable;

TEST(Sequence, SixteenForksOf4096TokensCopyNoFullPage) {
  Memory memory = plain_memory({Window{}});
  Sequence parent(memory);
  append(parent, 4096);
  std::vector<Sequence> forks(16, parent);
  EXPECT_EQ(memory.audit().live_pages, 64);
  for (Sequence& fork : forks) append(fork, 1);
  EXPECT_EQ(memory.audit().live_pages, 64 + 16);
}

TEST(Sequence, AForkCopiesOnlyThePageThatItWritesInto) {
  Memory memory = plain_memory({Window{}});
  Sequence parent(memory);
  append(parent, 130);
  Sequence child = parent;
  append(child, 1, 1000);
  append(parent, 1, 2000);
  EXPECT_EQ(memory.audit().live_pages, 4);
  EXPECT_EQ(row_of(child, kTable, 129).token, 129);
  EXPECT_EQ(row_of(child, kTable, 130).token, 1000);
  EXPECT_EQ(row_of(parent, kTable, 130).token, 2000);
}

TEST(Sequence, EmptySlabsGoBackToTheSystem) {
  Memory memory({.tables = {{}, {}, {{}, kMiB}}}, nullptr);
  Sequence sequence(memory);
  EXPECT_EQ(memory.audit().pool_bytes, 0);
  append(sequence, 5 * kPageRows);
  EXPECT_EQ(memory.audit().pool_bytes, 6 * kMiB);
  sequence.rewind(1);
  EXPECT_EQ(memory.audit().pool_bytes, 2 * kMiB);
  sequence.rewind(0);
  EXPECT_EQ(memory.audit().pool_bytes, 0);
}

TEST(Sequence, AWindowsMemoryStopsGrowingAtWhatWasForetold) {
  for (const Window window : {Window::sliding(100),
                              Window::sliding(128),
                              Window{Window::Kind::kChunked, 128},
                              {Window::Kind::kChunked, 90}}) {
    Memory memory = plain_memory({window});
    Sequence sequence(memory);
    size_t most = 0;
    while (sequence.length() < 4000) {
      append(sequence, 1);
      most = std::max(most, memory.live_bytes());
    }
    EXPECT_LE(most, 4 * kPlainPageBytes) << window.size;
    EXPECT_EQ(most, sequence_bytes(memory.layout(), {}, 4000)) << window.size;
  }
}

TEST(Sequence, AWindowResumesNearItsEndAndAtMarks) {
  Memory memory = plain_memory({Window{}, Window::sliding(100)});
  Sequence sequence(memory);
  append(sequence, 500);
  sequence.mark();
  append(sequence, 1500);
  EXPECT_EQ(sequence.resumable(2000 - kPageRows), 2000 - kPageRows);
  // The mark keeps its last page whole.
  EXPECT_EQ(sequence.resumable(1500), 512);
  EXPECT_EQ(sequence.resumable(300), 0);
  EXPECT_THROW(sequence.erase(1500, 2000), Error);
  EXPECT_EQ(sequence.rewind(500), 500);
  EXPECT_EQ(row_of(sequence, kTable + 1, 401).token, 401);
}

TEST(Sequence, AStateResumesOnlyAtMarksWhichAreThinnedEvenly) {
  Memory memory(plain_layout({}, true), nullptr, {.max_marks = 3});
  Sequence sequence(memory);
  for (const int count : {100, 100, 5, 100}) {
    append(sequence, count, 1);
    sequence.mark();
  }
  append(sequence, 9);
  EXPECT_EQ(memory.audit().live_pages, 4);
  EXPECT_EQ(sequence.resumable(313), 305);
  EXPECT_EQ(sequence.resumable(99), 0);
  EXPECT_EQ(sequence.rewind(204), 100);
  EXPECT_EQ(state_of(sequence), 5050);
  EXPECT_THROW(sequence.erase(3, 5), Error);
}

TEST(Sequence, EditsRewriteOnlyTheSequencesOwnRows) {
  Memory memory = plain_memory({Window{}});
  Sequence original(memory);
  append(original, 300);
  Sequence edited = original;
  edited.erase(70, 100);
  edited.reposition(70, 270, [](int position) { return position - 30; });
  EXPECT_EQ(edited.pages(kTable)[0], original.pages(kTable)[0]);
  for (int row = 0; row < 270; ++row) {
    ASSERT_EQ(row_of(edited, kTable, row), (PlainRow{row < 70 ? row : row + 30, row}));
    ASSERT_EQ(row_of(original, kTable, row), (PlainRow{row, row}));
  }
  Sequence afresh(memory);
  append(afresh, 70);
  append(afresh, 200, 100);
  EXPECT_EQ(edited.digest(70), afresh.digest(70));
  EXPECT_NE(edited.digest(71), afresh.digest(71));
}

TEST(Sequence, ARefusedReservationHoldsNothing) {
  Memory memory = plain_memory({Window{}, Window::sliding(10)}, true);
  Sequence sequence(memory);
  append(sequence, 10);
  const size_t before = memory.live_bytes();
  memory.set_byte_limit(before + 3 * kPlainPageBytes);
  EXPECT_THROW(append(sequence, 150), OutOfMemory);
  EXPECT_EQ(memory.live_bytes(), before);
  EXPECT_EQ(sequence.length(), 10);
}

}  // namespace
}  // namespace khipu
