// Messages to a prompt's text.
#pragma once

#include <string>

#include "chat/messages.h"
#include "jinja/template.h"

namespace khipu {

struct ChatRequest {
  jinja::List messages;
  jinja::Value tools;
  jinja::Dict variables;  // chat_template_kwargs
  bool add_generation_prompt = true;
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

  const MessageForm& form() const { return form_; }

  // The result knows which of its bytes came from the messages. Throws jinja::Refusal if the template rejects them.
  jinja::Text render(const ChatRequest& request) const;

 private:
  jinja::Text render_unchanged(const ChatRequest& request) const;
  // Empty if the template fails.
  std::string probe(jinja::List messages) const;

  TemplateSource source_;
  jinja::Template template_;
  MessageForm form_;
  jinja::Value no_tools_ = jinja::Value::none();
};

}  // namespace khipu
