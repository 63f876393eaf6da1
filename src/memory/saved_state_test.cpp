#include "memory/saved_state.h"

#include <gmock/gmock.h>

#include <random>

#include "memory/digest.h"
#include "memory/testing.h"

namespace khipu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr StateIdentity kIdentity{1, 2};
constexpr int kFull = kFirstSequenceTable;
constexpr int kWindowed = kFull + 1;

class SavedState : public testing::Test {
 protected:
  SavedState() { append(sequence_, 500); }

  static std::vector<std::byte> saved(const SequenceViews& sequences, SavedPart part = SavedPart::kWhole) {
    std::vector<std::byte> bytes;
    save_state(sequences, part, kIdentity, [&](auto piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
    return bytes;
  }

  void expect_refusal(std::span<const std::byte> bytes, const RestoreOptions& options, const char* words) {
    const size_t before = memory_.live_bytes();
    EXPECT_THAT([&] { restore_state(bytes, memory_, options); }, ThrowsMessage<Error>(HasSubstr(words)));
    EXPECT_EQ(memory_.live_bytes(), before);
  }

  Memory memory_ = plain_memory({Window{}, Window::sliding(100)}, true);
  Sequence sequence_{memory_};
  const RestoreOptions options_{.identity = kIdentity, .max_length = 1000};
};

TEST_F(SavedState, HasTheDocumentedSizeAndComesBackWhole) {
  const std::vector<std::byte> bytes = saved({{7, &sequence_}});
  // The window and its slack reach back to row 337, whose page starts at 320.
  EXPECT_EQ(bytes.size(), 48 + 32 + 500 * 16 + (4 + 500 * 8) + (4 + 180 * 8) + 64 + 8);
  EXPECT_EQ(saved_size({{7, &sequence_}}, SavedPart::kWhole), bytes.size());
  const Sequence restored = restore_state(bytes, memory_, options_).sequences.at(7);
  EXPECT_EQ(restored.digest(500), sequence_.digest(500));
  EXPECT_EQ(row_of(restored, kFull, 3), (PlainRow{3, 3}));
  EXPECT_EQ(row_of(restored, kWindowed, 499), (PlainRow{499, 499}));
  EXPECT_EQ(state_of(restored), 499 * 500 / 2);
}

TEST_F(SavedState, ForksComeBackAsForks) {
  Sequence fork = sequence_;
  append(fork, 1, 9000);
  const auto restored = restore_state(saved({{0, &sequence_}, {1, &fork}}), memory_, options_).sequences;
  EXPECT_EQ(restored.at(1).pages(kFull)[6], restored.at(0).pages(kFull)[6]);
  EXPECT_EQ(row_of(restored.at(1), kFull, 499).token, 499);
  EXPECT_EQ(row_of(restored.at(1), kFull, 500).token, 9000);
}

TEST_F(SavedState, APartTakesALongerSequenceBackAndNoOther) {
  const std::vector<std::byte> bytes = saved({{0, &sequence_}}, SavedPart::kUnrecoverable);
  EXPECT_EQ(bytes.size(), 48 + 32 + (4 + 180 * 8) + 64 + 8);
  append(sequence_, 400);
  const RestoreOptions options{kIdentity, SavedPart::kUnrecoverable, 1000, [&](int) { return &sequence_; }};
  const Sequence restored = restore_state(bytes, memory_, options).sequences.at(0);
  EXPECT_EQ(restored.length(), 500);
  EXPECT_EQ(restored.pages(kFull)[0], sequence_.pages(kFull)[0]);
  EXPECT_EQ(row_of(restored, kWindowed, 401).token, 401);
  EXPECT_EQ(state_of(restored), 499 * 500 / 2);

  sequence_.rewind(0);
  append(sequence_, 600, 1);
  expect_refusal(bytes, options, "starts with its 500 tokens");
}

TEST_F(SavedState, EachRefusalNamesItsCause) {
  std::vector<std::byte> bytes = saved({{0, &sequence_}});
  expect_refusal(bytes, {{9, 2}, SavedPart::kWhole, 1000}, "another model");
  expect_refusal(bytes, {{1, 9}, SavedPart::kWhole, 1000}, "other settings");
  expect_refusal(bytes, {kIdentity, SavedPart::kUnrecoverable, 1000}, "saved whole");
  expect_refusal(bytes, {kIdentity, SavedPart::kWhole, 499}, "context length of 499");
  expect_refusal(std::span(bytes).first(1000), options_, "cut short");
  expect_refusal({}, options_, "not a state");
  memory_.set_byte_limit(memory_.live_bytes() + kPlainPageBytes);
  expect_refusal(bytes, options_, "memory limit");
  bytes[9000] ^= std::byte{1};
  expect_refusal(bytes, options_, "checksum");
  bytes[8] = std::byte{2};
  expect_refusal(bytes, options_, "version 2");
}

TEST_F(SavedState, DamageUnderAMatchingChecksumIsRefusedOrHarmless) {
  sequence_.rewind(0);
  append(sequence_, 66);
  const std::vector<std::byte> sound = saved({{0, &sequence_}, {1, &sequence_}});
  const size_t body = sound.size() - sizeof(uint64_t);
  std::mt19937 random(3);
  int refused = 0;
  for (size_t at = 12; at < body; at += 4) {
    std::vector<std::byte> bytes = sound;
    store_unaligned(&bytes[at], static_cast<uint32_t>(random() >> random() % 32));
    store_unaligned(&bytes[body], digest_bytes(std::span(bytes).first(body)));
    try {
      for (auto& [id, sequence] : restore_state(bytes, memory_, options_).sequences) append(sequence, 70);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace khipu
