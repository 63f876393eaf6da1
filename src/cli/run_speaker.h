// Streams a model's replies to the terminal, each with its speed after it.
#pragma once

#include "cli/terminal.h"
#include "engine/generator.h"

namespace khipu {

// What it is given must outlive it.
class Speaker {
 public:
  Speaker(Generator& generator, Sampler& sampler, ReplyOptions options, const Terminal& terminal);

  // Ctrl-C ends the reply early. `opening` is shown before it, once the prompt has been accepted.
  Reply reply_to(std::span<const Token> prompt, std::string_view opening = {});

  // Whether Ctrl-C ended the last reply.
  bool interrupted() const { return interrupted_; }

 private:
  Generator& generator_;
  Sampler& sampler_;
  ReplyOptions options_;
  const Terminal& terminal_;
  bool interrupted_ = false;
};

}  // namespace khipu
