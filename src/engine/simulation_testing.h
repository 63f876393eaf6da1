// For tests and benchmarks: a scheduler and its cache, with no model. The one logit is a hash of all that a layout
// would let a model read, so any wrong row or state changes the reply.
#pragma once

#include "engine/scheduler.h"
#include "memory/testing.h"

namespace khipu {

inline Token mixed(Token hash, Token token) { return (hash * 31 + token + 7) % 65521; }

// From the tokens alone.
inline Token plain_choice(const MemoryLayout& layout, std::span<const Token> tokens) {
  const int length = static_cast<int>(tokens.size());
  Token hash = layout.state_bytes > 0 ? std::accumulate(tokens.begin(), tokens.end(), 0) % 65521 : 0;
  for (size_t table = kFirstSequenceTable; table < layout.tables.size(); ++table) {
    const int first = layout.tables[table].retention.first_position(length - 1);
    for (const Token token : tokens.subspan(first)) hash = mixed(hash, token);
  }
  return hash;
}

inline void report_plainly(const Sequence& sequence, size_t feed, size_t token, const RowCallback& on_logits) {
  Token hash = sequence.state() ? state_of(sequence) % 65521 : 0;
  for (int table = kFirstSequenceTable; table < sequence.memory().tables(); ++table) {
    const int first = sequence.memory().layout().tables[table].retention.first_position(sequence.length() - 1);
    for (int row = first; row < sequence.length(); ++row) hash = mixed(hash, row_of(sequence, table, row).token);
  }
  const auto logit = static_cast<float>(hash);
  on_logits({.feed = feed, .token = token, .values = {&logit, 1}});
}

// It reads a draft only once that is kept.
inline void plain_step(std::span<const Feed> feeds, const RowCallback& on_logits, const KeptDrafts& kept) {
  for (size_t index = 0; index < feeds.size(); ++index) {
    const Feed& feed = feeds[index];
    size_t read = feed.tokens.size() - feed.drafts;
    append(*feed.sequence, feed.tokens.first(read));
    if (feed.logits != Feed::Logits::kNone) report_plainly(*feed.sequence, index, read - 1, on_logits);
    for (int draft = 0; draft < kept(index); ++draft, ++read) {
      append(*feed.sequence, feed.tokens.subspan(read, 1));
      report_plainly(*feed.sequence, index, read, on_logits);
    }
  }
}

class PlainJob final : public Job {
 public:
  PlainJob(const MemoryLayout& layout, std::vector<Token> prompt, int reply_tokens)
      : layout_(layout), left_(reply_tokens) {
    tokens = std::move(prompt);
    wants_reply = reply_tokens > 0;
  }

  bool cancelled() const override { return is_cancelled; }
  bool stalled() const override { return is_stalled; }
  void resumed(const Match& found) override {
    if (!match) match = found;
  }
  void paused() override { ++pauses; }
  void advanced(int /*length*/, int count) override { computed += count; }
  bool choose(std::span<const float> logits) override {
    wrong |= static_cast<Token>(logits[0]) != plain_choice(layout_, tokens);
    tokens.push_back(static_cast<Token>(logits[0]) % 100);
    return --left_ > 0;
  }
  // Right, but for the last.
  Draft propose(int most, int /*load*/) override {
    std::vector<Token> text = tokens;
    for (int count = std::min(most, tokens.back() % 8); count > 0; --count) {
      text.push_back((plain_choice(layout_, text) + (count == 1 ? 1 : 0)) % 100);
    }
    return {{text.begin() + std::ssize(tokens), text.end()}};
  }
  void verified(int /*drafts*/, int count) override { accepted += count; }
  void ended(Ending how, const Sequence* /*sequence*/) override { ending = how; }

  bool is_cancelled = false, is_stalled = false, wrong = false;
  int computed = 0, pauses = 0, accepted = 0;
  std::optional<Match> match;
  std::optional<Ending> ending;

 private:
  const MemoryLayout& layout_;
  int left_;
};

struct Simulation {
  Simulation(const MemoryLayout& layout, CacheOptions cache_options, const SchedulerOptions& options = {})
      : memory(layout, std::make_unique<PlainCodec>()),
        cache(memory, std::move(cache_options)),
        scheduler(cache, {plain_step}, options) {}

  std::shared_ptr<PlainJob> add(std::vector<Token> prompt, int reply_tokens, std::vector<int> boundaries = {}) {
    auto job = std::make_shared<PlainJob>(memory.layout(), std::move(prompt), reply_tokens);
    job->boundaries = std::move(boundaries);
    scheduler.add(job);
    return job;
  }

  void step() {
    if (!scheduler.step()) cache.tend(std::chrono::seconds(1));
  }

  void finish() {
    while (!scheduler.idle()) step();
  }

  std::shared_ptr<PlainJob> run(std::vector<Token> prompt, int reply_tokens, std::vector<int> boundaries = {}) {
    std::shared_ptr<PlainJob> job = add(std::move(prompt), reply_tokens, std::move(boundaries));
    finish();
    return job;
  }

  void flush() {
    cache.flush();
    for (cache.tend(); cache.busy();) cache.tend(std::chrono::seconds(1));
  }

  Memory memory;
  PromptCache cache;
  Scheduler scheduler;
};

// `count` tokens that no text of another `name` starts with, after those of `opening`.
inline std::vector<Token> text(Token name, int count, std::vector<Token> opening = {}) {
  for (int index = 0; index < count; ++index) opening.push_back(index == 0 ? 100 + name : (name + index * index) % 100);
  return opening;
}

}  // namespace khipu
