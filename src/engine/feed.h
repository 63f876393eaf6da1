// What goes into a context, and what comes out.
#pragma once

#include <functional>
#include <limits>
#include <span>

#include "base/token.h"

namespace khipu {

class Sequence;

// Tokens to append to a sequence, or one whole input for an encoder.
struct Feed {
  enum class Logits { kNone, kLast, kAll, kChosen };
  Sequence* sequence = nullptr;
  std::span<const Token> tokens;
  Logits logits = Logits::kLast;
  std::span<const int> chosen;     // for kChosen: ascending indices into `tokens`
  std::span<const int> positions;  // one for each token, rising; empty to go on from the sequence's last
  // Empty, or a row of the plan's input width for each token, which must then be kNoToken.
  std::span<const float> embeddings;
  size_t second_segment = std::numeric_limits<size_t>::max();  // where the second text of a pair starts
  int drafts = 0;                         // the last so many tokens are guesses: see DecodeOptions::kept_drafts
  std::span<const float> adapter_scales;  // one for each of the model's adapters; empty for the model's own

  bool wants(size_t token) const;
};

// The spans last until the callback returns.
struct LogitsRow {
  size_t feed = 0;
  size_t token = 0;               // index in the feed's tokens
  std::span<const float> values;  // empty from an encoder, and with `hidden_only`
  std::span<const float> hidden;  // the token's embedding
};

using RowCallback = std::function<void(const LogitsRow&)>;
// How many of a feed's drafts, from the first on, become part of its sequence.
using KeptDrafts = std::function<int(size_t feed)>;
using CancelCheck = std::function<bool()>;

}  // namespace khipu
