// How a model marks the parts of its replies.
#pragma once

#include <string>
#include <string_view>

#include "chat/call_format.h"
#include "jinja/value.h"

namespace khipu {

// All empty for a model that only answers.
struct ReplyFormat {
  std::string reasoning_open, reasoning_close;
  std::string answer_open, answer_close;
  bool has_channels = false;  // a reply is several messages, each with a header that says what it is

  // For one request. Without a format, calls are not looked for.
  std::optional<CallFormat> calls;
  jinja::Value tools;  // those that may be called
  bool needs_call = false;
  bool may_reason = true;

  // Whether the template has ended the prompt with this marker.
  static bool ends_prompt(std::string_view marker, const jinja::Text& prompt);
  // In a fixed order, with the empty ones.
  std::vector<std::string_view> markers() const;
  // Whether a control token with this spelling is part of a marker.
  bool uses(std::string_view spelling) const;
};

// From the markers that a template spells. It leaves `calls` empty.
ReplyFormat recognise_reply_format(std::string_view template_text);

}  // namespace khipu
