// Runs a plan over sequences: tokens in, logits out.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/token.h"
#include "compute/plan.h"
#include "memory/sequence.h"

namespace khipu {

struct ContextOptions {
  int context_length = 0;  // the most tokens in one sequence; nothing is reserved for it
  int step_tokens = 512;   // the most tokens in one step
  int threads = 0;         // 0: default_thread_count()
  bool repack = true;      // let the device copy weights into its own layout, when memory allows
};

// Tokens to append to a sequence.
struct Feed {
  enum class Logits { kNone, kLast, kAll };
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  Logits logits = Logits::kLast;
};

// `values` lasts until the callback returns.
struct LogitsRow {
  size_t feed = 0;
  size_t token = 0;  // index in the feed's tokens
  std::span<const float> values;
};

// Bytes that a context needs beside its weights.
struct ContextSize {
  size_t rows = 0;     // one sequence of `context_length` tokens
  size_t scratch = 0;  // a full step
};

class Context {
 public:
  Context(Plan plan, const ContextOptions& options);
  ~Context();

  // Allocates nothing of the sizes that it reports.
  static ContextSize measure(const Plan& plan, const ContextOptions& options);

  // An empty sequence, which must not outlive the context.
  Sequence new_sequence();

  // Appends each feed to its sequence, in as few steps as `step_tokens` allows, and reports the wanted rows in order.
  // Throws before any work if a token is outside the vocabulary, a sequence would outgrow the context length, or two
  // feeds name one sequence. `cancelled` is asked before each step: if it says yes, the result is false and the
  // sequences keep the tokens of the finished steps.
  bool decode(std::span<const Feed> feeds, const std::function<void(const LogitsRow&)>& on_logits,
              const std::function<bool()>& cancelled = {});

  // Repacking is otherwise spread over the first steps, so that the first token does not wait for it.
  void finish_repacking();

  const ContextOptions& options() const;  // with `threads` resolved
  int vocabulary_size() const;            // logits in a row

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace khipu
