// Writes replies on one sequence, and reads only the part of each prompt that the sequence does not hold already.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/context.h"
#include "engine/sampler.h"
#include "grammar/constraint.h"

namespace khipu {

struct ReplyOptions {
  int max_tokens = -1;  // negative: until the reply ends or the context is full. 0 only reads the prompt
  std::vector<std::string> stop_strings;
  grammar::Constraint* constraint = nullptr;      // it is restarted for each reply
  std::function<void(std::string_view)> on_text;  // gets valid UTF-8, never empty
  std::function<bool()> cancelled;                // asked before each step, also within the prompt
};

struct Reply {
  enum class End { kEndToken, kStopString, kTokenLimit, kContextFull, kCancelled };
  End end = End::kEndToken;
  std::string text;
  int reused_tokens = 0;          // of the prompt
  int computed_tokens = 0;        // of the prompt
  int generated_tokens = 0;       // with the end token
  double prompt_seconds = 0;      // up to the first token, which the prompt's last step gives
  double generation_seconds = 0;  // for the other tokens
};

// The context and the tokenizer must outlive it.
class Generator {
 public:
  // With an encoder, prompts go to that, and each reply starts from `start_token`.
  Generator(Context& context, const Tokenizer& tokenizer, std::optional<Token> start_token = {});

  // A prompt that is empty or longer than the context is refused before any work.
  Reply generate(std::span<const Token> prompt, Sampler& sampler, const ReplyOptions& options);

 private:
  int keep_common_prefix(std::span<const Token> prompt);
  bool read_to_mark(std::span<const Token> prompt, const CancelCheck& cancelled);
  bool encode(std::span<const Token> prompt, const CancelCheck& cancelled, Reply& reply);

  Context& context_;
  const Tokenizer& tokenizer_;
  std::optional<Token> start_token_;
  Sequence sequence_;
  std::vector<Token> encoded_;  // what the sequence's source was made from
};

}  // namespace khipu
