// Tool calls, from the text in which a model wrote them.
#pragma once

#include "chat/call_format.h"
#include "jinja/value.h"

namespace khipu {

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
  std::string id;         // empty unless the model gave one
};

// The calls at the start of `text`, which moves past them. None, and it stays, if it does not start with a whole one.
// `tools` is the request's list: where a format writes values as bare text, their schemas decide their types.
std::vector<ToolCall> take_calls(std::string_view& text, const CallFormat& format, const jinja::Value& tools);

}  // namespace khipu
