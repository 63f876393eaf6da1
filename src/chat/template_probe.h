// Learns what a template accepts, and how its model writes, by rendering made-up chats.
#pragma once

#include <functional>

#include "chat/messages.h"
#include "chat/reply_format.h"

namespace khipu {

// Renders the messages as they are. The text is empty if the template fails.
using Probe = std::function<std::string(jinja::List messages, const jinja::Value& tools, bool opens_reply)>;

// Nothing if the template leaves out the user's text. It has no `tools` yet.
std::optional<MessageForm> probe_message_form(const Probe& probe);
ReplyFormat probe_reply_format(std::string_view template_text, const MessageForm& form, const Probe& probe);
ToolForm probe_tool_form(std::string_view template_text, MessageForm form, const ReplyFormat& replies,
                         const Probe& probe);

}  // namespace khipu
