// Streams a model's replies to the terminal, each with its speed after it.
#pragma once

#include "cli/terminal.h"
#include "engine/engine.h"

namespace khipu {

// The engine and the terminal must outlive it.
class Speaker {
 public:
  // Each reply is asked for as `request` is, with its own prompt.
  Speaker(Engine& engine, ReplyRequest request, Terminal& terminal);

  // Ctrl-C ends the reply early: if that is before its first token, there is no text. `opening` is shown before the
  // reply, once the prompt has been accepted.
  std::optional<std::string> reply_to(Prompt prompt, std::string_view opening = {});

  // Whether Ctrl-C ended the last reply.
  bool interrupted() const { return interrupted_; }

 private:
  Engine& engine_;
  ReplyRequest request_;
  Terminal& terminal_;
  bool interrupted_ = false;
};

}  // namespace khipu
