// Messages in the shape of OpenAI's chat requests, and the changes that make a template accept them.
#pragma once

#include <string_view>

#include "chat/tool_messages.h"

namespace khipu {

// What a template can be given.
struct MessageForm {
  bool system_role = true;
  bool late_system = true;  // a system message after the first stays where it is
  bool developer_role = false;
  bool string_content = true;
  bool content_parts = false;  // [{"type": "text", "text": ...}]
  ToolForm tools;
};

// The content is the caller's text.
jinja::Value chat_message(std::string_view role, std::string_view content);
// The same, with the content as a list of one text part.
jinja::Value chat_message_with_parts(std::string_view role, std::string_view content);

// The caller's text in message i becomes jinja::caller_part(i). Throws if a message is not a mapping with a role.
jinja::List adapt_messages(const jinja::List& messages, const MessageForm& form, const jinja::Value& tools = {});

// A developer's message counts as a system message.
bool has_role(const jinja::Value& message, std::string_view role);
// A message's content as one string. Throws if it has a part that is not text.
jinja::Value joined_text(const jinja::Value& content);

// One client opens its system prompt with a line that changes in every request, and would spoil every prefix.
void neutralise_billing_line(jinja::List& messages);

// A copy of the mapping with one entry set.
jinja::Value with(const jinja::Value& dict, std::string_view key, jinja::Value value);

}  // namespace khipu
