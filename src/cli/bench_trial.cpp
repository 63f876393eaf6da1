#include "cli/bench_trial.h"

#include <chrono>
#include <random>

#include "base/bytes.h"
#include "base/machine.h"
#include "engine/context.h"

namespace khipu {
namespace {

void ignore_row(const LogitsRow& /*row*/) {}

// Sequences that advance together, each on random tokens of its own.
class Streams {
 public:
  Streams(Context& context, int count, std::minstd_rand& random)
      : context_(context), random_(random), sequences_(count, context.new_sequence()) {}

  void read_prompt(int length) {
    if (length == 0) return;
    if (context_.network().encoder) {
      context_.encode(draw(length, Feed::Logits::kAll), ignore_row);
    } else {
      context_.decode(draw(length, Feed::Logits::kLast), ignore_row);
    }
  }

  void generate(int count) {
    for (int token = 0; token < count; ++token) context_.decode(draw(1, Feed::Logits::kLast), ignore_row);
  }

  // A fork copies its last page and its state when it first writes, which is no part of what is timed.
  Streams fork() const {
    Streams copy = *this;
    if (!context_.network().decoder) return copy;
    for (Sequence& sequence : copy.sequences_) {
      const int position = sequence.next_position();
      sequence.reserve({&position, 1});
      sequence.release_reserved();
    }
    return copy;
  }

 private:
  std::vector<Feed> draw(size_t length, Feed::Logits logits) {
    std::uniform_int_distribution<Token> any_token(0, context_.network().main().known_tokens - 1);
    tokens_.resize(length * sequences_.size());
    for (Token& token : tokens_) token = any_token(random_);
    std::vector<Feed> feeds;
    feeds.reserve(sequences_.size());
    for (Sequence& sequence : sequences_) {
      feeds.push_back({&sequence, std::span(tokens_).subspan(feeds.size() * length, length), logits});
    }
    return feeds;
  }

  Context& context_;
  std::minstd_rand& random_;
  std::vector<Sequence> sequences_;
  std::vector<Token> tokens_;
};

// A decoder with an encoder cannot start from nothing.
int untimed_length(const Network& network, const Workload& work) {
  return network.encoder && work.prompt == 0 ? std::max(work.depth, 1) : work.depth;
}

// Adds the steps in which Context::decode gives `each` to every stream.
void add_decoder_steps(const Context& context, int streams, const SequenceLoad& each, std::vector<StepCost>& steps) {
  std::vector<SequenceLoad> loads;
  int room = context.options().step_tokens;
  for (int stream = 0; stream < streams; ++stream) {
    for (int taken = 0; taken < each.tokens;) {
      const int count = std::min(room, each.tokens - taken);
      loads.push_back({each.earlier_rows + taken, count, taken + count == each.tokens ? 1 : 0, each.source_rows});
      taken += count;
      room -= count;
      if (room > 0 && (taken < each.tokens || stream + 1 < streams)) continue;
      steps.push_back(step_cost(*context.network().decoder, std::exchange(loads, {})));
      room = context.options().step_tokens;
    }
  }
}

void add_encoder_steps(const Context& context, int streams, int length, std::vector<StepCost>& steps) {
  const int per_step = std::max(context.options().step_tokens / length, 1);
  for (int left = streams; left > 0; left -= per_step) {
    const std::vector<SequenceLoad> loads(std::min(left, per_step), {.tokens = length, .outputs = length});
    steps.push_back(step_cost(*context.network().encoder, loads));
  }
}

std::vector<StepCost> timed_steps(const Context& context, const Workload& work) {
  std::vector<StepCost> steps;
  SequenceLoad next{.tokens = 1};
  if (context.network().encoder) {
    if (work.prompt > 0) add_encoder_steps(context, work.streams, work.prompt, steps);
    next.source_rows = work.prompt > 0 ? work.prompt : untimed_length(context.network(), work);
  } else {
    add_decoder_steps(context, work.streams, {work.depth, work.prompt}, steps);
    next.earlier_rows = work.depth + work.prompt;
  }
  for (int token = 0; token < work.generated; ++token, ++next.earlier_rows) {
    add_decoder_steps(context, work.streams, next, steps);
  }
  return steps;
}

}  // namespace

void check_fits(const Context& context, const Workload& work) {
  ContextOptions options = context.options();
  if (work.length() > options.context_length) {
    fail("a test of {} tokens does not fit the context of {}: lower -p, -n or -d", work.length(),
         options.context_length);
  }
  options.context_length = work.length();
  const size_t each = Context::measure(context.network(), options).rows;
  if (const uint64_t available = available_memory(); each > available / work.streams) {
    fail("{} streams of {} tokens need {} each, and {} of memory is free: lower --streams, -p, -n or -d", work.streams,
         work.length(), format_bytes(each), format_bytes(available));
  }
}

Trial run_trial(Context& context, const Workload& work, int repetitions, bool warm_up) {
  std::minstd_rand random;
  const int untimed = untimed_length(context.network(), work);
  if (warm_up) {
    Streams streams(context, work.streams, random);
    streams.read_prompt(work.prompt > 0 ? work.prompt : std::min(untimed, 1));
    streams.generate(std::min(work.generated, 1));
  }
  Streams start(context, work.streams, random);
  start.read_prompt(untimed);

  Trial trial{.steps = timed_steps(context, work)};
  for (int repetition = 0; repetition < repetitions; ++repetition) {
    Streams streams = start.fork();
    const auto began = std::chrono::steady_clock::now();
    streams.read_prompt(work.prompt);
    streams.generate(work.generated);
    trial.nanoseconds.push_back(std::chrono::nanoseconds(std::chrono::steady_clock::now() - began).count());
  }
  return trial;
}

}  // namespace khipu
