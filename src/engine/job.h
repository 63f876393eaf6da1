// The work that a scheduler shares out. It calls a job on its own thread only.
#pragma once

#include "engine/draft.h"
#include "memory/cache/prefix_tree.h"

namespace khipu {

// Tokens to read, and to go on adding to.
class Job {
 public:
  enum class Ending { kFinished, kCancelled, kNoRoom, kFailed };

  virtual ~Job() = default;

  Owner owner = 0;
  std::vector<Token> tokens;    // the prompt, and then the reply
  std::vector<int> boundaries;  // lengths from which later prompts are likely to resume
  bool reuses = true;           // otherwise its prompt is read whole
  bool wants_reply = true;      // otherwise it ends with its prompt
  size_t source_bytes = 0;      // of an encoder's rows. With them it takes nothing from the cache and leaves nothing
  std::vector<float> adapter_scales;  // as in a Feed. `owner` must tell them apart

  virtual bool cancelled() const = 0;
  // Whether its reader has fallen behind. It is then paused.
  virtual bool stalled() const { return false; }

  // These two come again after each pause.
  virtual void admitted() {}
  virtual void resumed(const Match& /*match*/) {}
  // With `source_bytes`, it then gives its empty sequence a source.
  virtual void encode(Sequence& /*sequence*/) {}
  virtual void paused() {}

  // `count` more tokens have been read, up to `length`. It does not come for tokens that the job chose just before.
  virtual void advanced(int /*length*/, int /*count*/) {}
  // Appends a token, or returns false to finish.
  virtual bool choose(std::span<const float> logits) = 0;
  // What it would have read after its last token, which it has just chosen. `load` counts the step's other tokens.
  virtual Draft propose(int /*most*/, int /*load*/) { return {}; }
  // The token that it would choose by a drafter's logits, after these drafts.
  virtual std::optional<Token> guess(std::span<const float> /*logits*/, std::span<const Token> /*drafts*/) {
    return {};
  }
  // It has chosen the first `accepted` of so many drafts.
  virtual void verified(int /*drafts*/, int /*accepted*/) {}
  // `sequence` is null unless it was running.
  virtual void ended(Ending ending, const Sequence* sequence) = 0;
};

// Work that is no sequence's, done in parts between steps.
class Errand {
 public:
  virtual ~Errand() = default;

  // Of pages, for the next part.
  virtual size_t bytes() const = 0;
  // Returns true if a part remains. It is also called if the bytes cannot be had even alone.
  virtual bool run() = 0;
};

}  // namespace khipu
