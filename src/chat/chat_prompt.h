// A chat as the prompt of a request, cut to fit if that is allowed.
#pragma once

#include <optional>

#include "chat/prompt.h"
#include "chat/reply_parser.h"

namespace khipu {

struct PreparedChat {
  Prompt prompt;
  ReplyPhase phase = ReplyPhase::kOpening;  // in which the reply starts
  bool may_reason = true;
  int dropped_messages = 0;
  int dropped_tokens = 0;
};

// What a chat may be cut to.
struct Trimming {
  int tokens = 0;
  int stride = 1;  // so many go at a time: the start of the chat then stays the same, and cached, for many turns
};

// Trimming drops the oldest whole turns. It keeps the opening system messages, the tools and the last turn, and so the
// result may still be too long.
PreparedChat prepare_chat(const ChatTemplate& chat_template, ChatRequest request, const Tokenizer& tokenizer,
                          std::optional<Trimming> trimming = {});

}  // namespace khipu
