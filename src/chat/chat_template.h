// Messages to a prompt's text.
#pragma once

#include <string>

#include "chat/messages.h"
#include "chat/reply_format.h"
#include "jinja/template.h"

namespace khipu {

struct ChatRequest {
  jinja::List messages;
  jinja::Value tools;
  jinja::Dict variables;  // chat_template_kwargs
  bool add_generation_prompt = true;
  bool continue_last = false;  // the last message is the assistant's, and the reply goes on from its text
};

struct TemplateSource {
  std::string name;  // starts every error: "the chat template of model.gguf"
  std::string text;
  std::string bos_token;
  std::string eos_token;
};

class ChatTemplate {
 public:
  // Renders a few made-up chats to learn what the template accepts, and logs its unsupported constructs.
  explicit ChatTemplate(TemplateSource source);

  const TemplateSource& source() const { return source_; }
  const MessageForm& form() const { return form_; }
  const std::optional<CallFormat>& call_format() const { return form_.tools.format; }
  const ReplyFormat& reply_format() const { return reply_format_; }

  // The result knows which of its bytes came from the messages. Throws jinja::Refusal if the template rejects them.
  jinja::Text render(const ChatRequest& request) const;

 private:
  jinja::Text render_unchanged(const ChatRequest& request) const;
  void open_reply(jinja::Text& prompt, const jinja::Value& message) const;

  TemplateSource source_;
  jinja::Template template_;
  MessageForm form_;
  ReplyFormat reply_format_;
  jinja::Value no_tools_ = jinja::Value::none();
};

}  // namespace khipu
