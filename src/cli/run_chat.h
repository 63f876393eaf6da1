// The conversation of `run`, with its slash commands.
#pragma once

#include "chat/chat_template.h"
#include "cli/run_speaker.h"

namespace khipu {

// What it is given must outlive it. A turn that fails leaves the conversation as it was.
class Chat {
 public:
  static const char* const kCommandHelp;

  // `opening` has the system message, if any, and the template's variables.
  Chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer, ChatRequest opening, Speaker& speaker,
       const Terminal& terminal);

  enum class Outcome { kReplied, kWaiting, kExit };
  // A slash command, or else a message.
  Outcome take_input(const std::string& input);
  void say(const std::string& text);

 private:
  void answer(jinja::List messages);

  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  Speaker& speaker_;
  const Terminal& terminal_;
  ChatRequest request_;
  size_t opening_messages_;
  std::string attached_;  // by /read, for the next message
};

}  // namespace khipu
