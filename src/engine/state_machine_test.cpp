// Random work on a few sequences of one context. Whatever happens, each must go on as its text read cold would.
#include <gtest/gtest.h>

#include <climits>
#include <cstring>
#include <set>

#include "engine/shift_testing.h"
#include "engine/testing.h"
#include "memory/saved_state.h"

namespace khipu {
namespace {

constexpr int kSlots = 3;
constexpr int kRounds = 300;

// What a sequence should be, kept apart from it.
struct Text {
  std::vector<Token> encoder_input;
  std::vector<Token> tokens;
  int first_edited = INT_MAX;  // rows from here on saw text that is gone
  std::vector<float> logits;   // of the probe; empty until they are worked out

  void cut(int length) {
    tokens.resize(length);
    if (length <= first_edited) first_edited = INT_MAX;
    logits.clear();
  }
};

struct Saved {
  std::vector<std::byte> bytes;
  SavedPart part = SavedPart::kWhole;
  Text text;
};

class StateMachine : public testing::TestWithParam<std::string> {
 protected:
  StateMachine() {
    for (int slot = 0; slot < kSlots; ++slot) {
      texts_.push_back({.encoder_input = random_tokens(random_, context_, 5 + 40 * slot)});
      sequences_.push_back(started_sequence(context_, texts_.back().encoder_input));
    }
  }

  const MemoryLayout& layout() const { return context_.network().memory; }
  int room_in(const Sequence& sequence) const {
    return std::min(kTestContextLength - sequence.length(),
                    context_.network().main().known_positions - sequence.next_position());
  }
  int below(int limit) { return static_cast<int>(random_() % limit); }

  // Often near the end, where windows and marks make a difference.
  int some_length(int slot) {
    const int length = sequences_[slot].length();
    return length - below(below(2) == 0 ? std::min(length, 70) + 1 : length + 1);
  }

  void append(int slot, bool interrupted) {
    std::vector<std::vector<Token>> added;
    added.reserve(kSlots);
    std::vector<Feed> feeds;
    for (int each = slot; each < kSlots; ++each) {
      const int count = std::min(below(3) == 0 ? 1 : below(110), room_in(sequences_[each]) * 5 / 6);
      added.push_back(random_tokens(random_, context_, count));
      feeds.push_back({.sequence = &sequences_[each], .tokens = added.back()});
    }
    int steps_left = interrupted ? below(3) : INT_MAX;
    const DecodeOptions options{.undo_if_cancelled = below(2) == 0};
    const bool done = context_.decode(
        feeds, [](const LogitsRow&) {}, [&] { return steps_left-- == 0; }, options);
    for (int each = slot; each < kSlots && (done || !options.undo_if_cancelled); ++each) {
      Text& text = texts_[each];
      const std::vector<Token>& tokens = added[each - slot];
      const auto kept = done ? std::ssize(tokens) : sequences_[each].length() - std::ssize(text.tokens);
      text.tokens.insert(text.tokens.end(), tokens.begin(), tokens.begin() + kept);
      text.logits.clear();
    }
  }

  void append_a_bad_token(int slot) {
    const std::vector<Token> good = random_tokens(random_, context_, 50);
    const Token bad[] = {1, context_.vocabulary_size()};
    const Feed feeds[] = {{&sequences_[slot], good}, {&sequences_[(slot + 1) % kSlots], bad}};
    EXPECT_THROW(context_.decode(feeds, [](const LogitsRow&) {}), Error);
  }

  void mark(int slot) {
    sequences_[slot].mark();
    Sequence longer = sequences_[slot];
    last_logits(context_, {&longer, random_tokens(random_, context_, room_in(longer))});
    EXPECT_EQ(longer.resumable(sequences_[slot].length()), sequences_[slot].length());
  }

  void rewind(int slot) {
    const int limit = some_length(slot);
    const int length = sequences_[slot].rewind(limit);
    EXPECT_LE(length, limit);
    EXPECT_TRUE(length == limit || layout().forgets());
    texts_[slot].cut(length);
  }

  void remove(int slot) {
    Sequence& sequence = sequences_[slot];
    Text& text = texts_[slot];
    const int length = sequence.length();
    const int first = some_length(slot);
    const int end = std::min(first + 1 + below(20), length);
    const Sequence before = sequence;
    may_refuse_ = layout().forgets();
    sequence.erase(first, end);
    if (end == length) return text.cut(first);
    text.tokens.erase(text.tokens.begin() + first, text.tokens.begin() + end);
    note_edit(slot, first);
    EXPECT_TRUE(rows_moved_plainly(context_.network().main(), before, sequence, first, end - first));
  }

  void shift(int slot) {
    Sequence& sequence = sequences_[slot];
    const int first = some_length(slot);
    if (first == sequence.length()) return;
    const Sequence before = sequence;
    const int gap = before.positions()[first] - (first == 0 ? 0 : before.positions()[first - 1] + 1);
    const int distance = gap > 0 ? -gap : 1 + below(9);
    may_refuse_ = layout().forgets() || !layout().can_shift;
    sequence.reposition(first, sequence.length(), [&](int position) { return position + distance; });
    note_edit(slot, first);
    EXPECT_EQ(sequence.next_position(), before.next_position() + distance);
    EXPECT_TRUE(rows_moved_plainly(context_.network().main(), before, sequence, first, 0));
  }

  void note_edit(int slot, int first) {
    texts_[slot].first_edited = std::min(texts_[slot].first_edited, first);
    texts_[slot].logits.clear();
  }

  void save(int slot) {
    saved_ = {.part = below(2) == 0 ? SavedPart::kWhole : SavedPart::kUnrecoverable, .text = texts_[slot]};
    save_state({{0, &sequences_[slot]}}, saved_.part, {},
               [&](auto piece) { saved_.bytes.insert(saved_.bytes.end(), piece.begin(), piece.end()); });
  }

  void restore(int slot) {
    const Text& text = texts_[slot];
    const auto saved_length = std::ssize(saved_.text.tokens);
    const bool starts_alike = std::ranges::mismatch(saved_.text.tokens, text.tokens).in1 == saved_.text.tokens.end() &&
                              std::min(text.first_edited, saved_.text.first_edited) >= saved_length &&
                              text.encoder_input == saved_.text.encoder_input;
    may_refuse_ = saved_.bytes.empty() || (saved_.part != SavedPart::kWhole && !starts_alike);
    const RestoreOptions options{{}, saved_.part, kTestContextLength, [&](int) { return &sequences_[slot]; }};
    sequences_[slot] = restore_state(saved_.bytes, context_.memory(), options).sequences.at(0);
    texts_[slot] = saved_.text;
  }

  void act(int slot) {
    may_refuse_ = false;
    const int other = below(kSlots);
    switch (below(16)) {
      case 0:
        return append(slot, /*interrupted=*/true);
      case 1:
        return append_a_bad_token(slot);
      case 2:
        sequences_[slot] = sequences_[other];
        texts_[slot] = texts_[other];
        return;
      case 3:
      case 4:
        return mark(slot);
      case 5:
      case 6:
      case 7:
        return rewind(slot);
      case 8:
        return remove(slot);
      case 9:
        return shift(slot);
      case 10:
        return save(slot);
      case 11:
      case 12:
        return restore(slot);
      default:
        return append(slot, /*interrupted=*/false);
    }
  }

  std::vector<float> expected_logits(int slot) {
    const Text& text = texts_[slot];
    // An edited sequence has no cold twin, but it must stay as the edit left it.
    if (text.first_edited != INT_MAX) return probe(context_, sequences_[slot]);
    Sequence cold = started_sequence(cold_context_, text.encoder_input);
    std::vector<Token> tokens = text.tokens;
    tokens.push_back(1);
    return last_logits(cold_context_, {&cold, tokens});
  }

  void check() {
    std::set<const std::byte*> held;
    for (int slot = 0; slot < kSlots; ++slot) {
      Text& text = texts_[slot];
      ASSERT_TRUE(std::ranges::equal(sequences_[slot].tokens(), text.tokens));
      if (text.logits.empty()) text.logits = expected_logits(slot);
      const std::vector<float> found = probe(context_, sequences_[slot]);
      ASSERT_EQ(std::memcmp(found.data(), text.logits.data(), found.size() * sizeof(float)), 0) << "slot " << slot;
      for (const std::byte* block : sequences_[slot].held()) held.insert(block);
    }
    const PagePool::Audit audit = context_.memory().audit();
    ASSERT_EQ(audit.live_pages, held.size());
    ASSERT_EQ(audit.live_pages + audit.free_pages, audit.pool_pages);
  }

  std::mt19937 random_{2026};
  const Model model_ = fixture_model(GetParam());
  Context context_{model_.network(),
                   {.context_length = kTestContextLength, .step_tokens = 45, .threads = 2, .memory = {.max_marks = 3}}};
  Context cold_context_{model_.network(), {.context_length = kTestContextLength, .threads = 1, .repack = false}};
  std::vector<Sequence> sequences_;
  std::vector<Text> texts_;
  Saved saved_;
  bool may_refuse_ = false;  // the action under way
};

TEST_P(StateMachine, EverySequenceGoesOnAsItsTextReadCold) {
  Memory& memory = context_.memory();
  int out_of_memory = 0;
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    if (below(5) == 0) memory.set_byte_limit(memory.live_bytes() + 1 + memory.live_bytes() * below(3) / 8);
    // The texts change only after a call has succeeded, so the check shows that a refused one changed nothing.
    try {
      act(below(kSlots));
    } catch (const OutOfMemory&) {
      ++out_of_memory;
    } catch (const Error& refusal) {
      EXPECT_TRUE(may_refuse_) << refusal.what();
    }
    memory.set_byte_limit(0);
    check();
  }
  EXPECT_GT(out_of_memory, 0);
}

INSTANTIATE_TEST_SUITE_P(Kinds, StateMachine, testing::ValuesIn(decoder_fixtures()),
                         [](const auto& named) { return test_name(named.param); });

}  // namespace
}  // namespace khipu
