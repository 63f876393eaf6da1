#include "engine/context.h"

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "base/error.h"
#include "base/machine.h"
#include "compute/cpu/cpu_device.h"

namespace khipu {
namespace {

// Bounds a step's logits: 512 rows of a large vocabulary would be half a gigabyte.
constexpr size_t kMaxLogitsBytes = 64 * kMiB;
constexpr int kMaxStepTokens = 65536;
// Each step after the first repacks this share of the weights, which slows it by about a third.
constexpr double kRepackSharePerStep = 1.0 / 32;

StepLimits step_limits(const Plan& plan, const ContextOptions& options) {
  if (options.step_tokens < 1 || options.step_tokens > kMaxStepTokens) {
    fail("a step must hold from 1 to {} tokens, not {}", kMaxStepTokens, options.step_tokens);
  }
  const size_t outputs = kMaxLogitsBytes / (plan.output_width() * sizeof(float));
  return {options.step_tokens, static_cast<int>(std::clamp<size_t>(outputs, 1, options.step_tokens))};
}

// Rows of the smallest table that the plan looks up by `key`.
int table_rows(const Plan& plan, Lookup::Key key) {
  int rows = std::numeric_limits<int>::max();
  for (const Node& node : plan.nodes) {
    const auto* lookup = std::get_if<Lookup>(&node.op);
    if (lookup != nullptr && lookup->key == key) rows = std::min(rows, lookup->table.rows);
  }
  return rows;
}

ContextOptions resolved(const Plan& plan, ContextOptions options) {
  if (options.context_length < 1) fail("the context length must be positive, not {}", options.context_length);
  options.context_length = std::min(options.context_length, table_rows(plan, Lookup::Key::kPosition));
  if (options.threads == 0) options.threads = default_thread_count();
  return options;
}

// A part of a feed that rides in the current step.
struct Chunk {
  size_t feed;
  size_t first;
  size_t count;
  size_t outputs;  // its last tokens want logits
};

}  // namespace

struct Context::State {
  State(Plan described, const ContextOptions& given)
      : plan(std::move(described)),
        options(resolved(plan, given)),
        limits(step_limits(plan, options)),
        known_tokens(table_rows(plan, Lookup::Key::kToken)),
        pool(plan.page_bytes(), kPageRows),
        device(cpu::make_device(plan, {.limits = limits, .threads = options.threads})) {}

  void check(std::span<const Feed> feeds) const;
  // Takes as much of the feed, from `first` on, as the step has room for.
  Chunk add_to_step(std::span<const Feed> feeds, size_t index, size_t first);

  const Plan plan;
  const ContextOptions options;
  const StepLimits limits;
  const int known_tokens;
  PagePool pool;
  std::unique_ptr<Device> device;
  Step step;
  std::vector<Chunk> chunks;
  bool gave_logits = false;
};

void Context::State::check(std::span<const Feed> feeds) const {
  std::set<const Sequence*> seen;
  for (const Feed& feed : feeds) {
    if (feed.sequence == nullptr || &feed.sequence->pool() != &pool) fail("a sequence is not this context's");
    if (!seen.insert(feed.sequence).second) fail("one batch feeds a sequence twice");
    const size_t length = feed.sequence->length() + feed.tokens.size();
    if (length > static_cast<size_t>(options.context_length)) {
      fail("{} tokens exceed the context length of {}", length, options.context_length);
    }
    for (size_t index = 0; index < feed.tokens.size(); ++index) {
      const Token token = feed.tokens[index];
      if (token < 0 || token >= known_tokens) {
        fail("token {} (at index {}) is outside the vocabulary of {}", token, index, known_tokens);
      }
    }
  }
}

Chunk Context::State::add_to_step(std::span<const Feed> feeds, size_t index, size_t first) {
  const Feed& feed = feeds[index];
  const size_t left = feed.tokens.size() - first;
  const size_t output_room = limits.outputs - step.outputs.size();
  Chunk chunk{index, first, std::min(left, limits.tokens - step.tokens.size()), 0};
  if (feed.logits == Feed::Logits::kAll) {
    chunk.outputs = chunk.count = std::min(chunk.count, output_room);
  } else if (feed.logits == Feed::Logits::kLast && chunk.count == left && left > 0) {
    output_room > 0 ? ++chunk.outputs : --chunk.count;
  }
  if (chunk.count == 0) return chunk;

  Sequence& sequence = *feed.sequence;
  sequence.reserve(static_cast<int>(chunk.count));
  const int first_page = static_cast<int>(step.pages.size());
  for (const Page& page : sequence.pages()) step.pages.push_back(page.get());
  for (size_t offset = 0; offset < chunk.count; ++offset) {
    if (offset + chunk.outputs >= chunk.count) step.outputs.push_back(static_cast<int>(step.tokens.size()));
    const int row = sequence.length() + static_cast<int>(offset);
    step.tokens.push_back({.id = feed.tokens[first + offset], .position = row, .row = row, .first_page = first_page});
  }
  chunks.push_back(chunk);
  return chunk;
}

Context::Context(Plan plan, const ContextOptions& options)
    : state_(std::make_unique<State>(std::move(plan), options)) {}

Context::~Context() = default;

ContextSize Context::measure(const Plan& plan, const ContextOptions& options) {
  const size_t pages = divide_up<size_t>(resolved(plan, options).context_length, kPageRows);
  return {pages * plan.page_bytes(), cpu::scratch_bytes(plan, step_limits(plan, options))};
}

Sequence Context::new_sequence() { return Sequence(state_->pool); }

bool Context::decode(std::span<const Feed> feeds, const std::function<void(const LogitsRow&)>& on_logits,
                     const std::function<bool()>& cancelled) {
  State& state = *state_;
  state.check(feeds);
  size_t feed = 0;
  size_t done = 0;  // of that feed's tokens
  while (feed < feeds.size()) {
    if (cancelled && cancelled()) return false;
    state.step.tokens.clear();
    state.step.outputs.clear();
    state.step.pages.clear();
    state.chunks.clear();
    for (; feed < feeds.size(); ++feed, done = 0) {
      done += state.add_to_step(feeds, feed, done).count;
      if (done < feeds[feed].tokens.size()) break;
    }
    if (state.chunks.empty()) break;

    if (state.options.repack && state.gave_logits) state.device->repack(kRepackSharePerStep);
    const FloatRows logits = state.device->run(state.step);
    state.gave_logits |= !state.step.outputs.empty();

    for (const Chunk& chunk : state.chunks) {
      feeds[chunk.feed].sequence->commit(feeds[chunk.feed].tokens.subspan(chunk.first, chunk.count));
    }
    size_t row = 0;
    for (const Chunk& chunk : state.chunks) {
      for (size_t token = chunk.count - chunk.outputs; token < chunk.count; ++token) {
        on_logits({chunk.feed, chunk.first + token, {logits[row++], static_cast<size_t>(vocabulary_size())}});
      }
    }
  }
  return true;
}

void Context::finish_repacking() {
  if (state_->options.repack) state_->device->repack(1);
}

const ContextOptions& Context::options() const { return state_->options; }

int Context::vocabulary_size() const { return state_->plan.output_width(); }

}  // namespace khipu
