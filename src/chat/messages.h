// Messages in the shape of OpenAI's chat requests, and the changes that make a template accept them.
#pragma once

#include <string_view>

#include "jinja/value.h"

namespace khipu {

// What a template can be given.
struct MessageForm {
  bool system_role = true;
  bool developer_role = false;
  bool string_content = true;
  bool content_parts = false;  // [{"type": "text", "text": ...}]
};

// The content is the caller's text.
jinja::Value chat_message(std::string_view role, std::string_view content);
// The same, with the content as a list of one text part.
jinja::Value chat_message_with_parts(std::string_view role, std::string_view content);

// Throws if a message is not a mapping with a role.
jinja::List adapt_messages(const jinja::List& messages, const MessageForm& form);

}  // namespace khipu
