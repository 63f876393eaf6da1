// Tool calls, from the text in which a model is writing them.
#pragma once

#include "chat/call_format.h"
#include "jinja/value.h"

namespace khipu {

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object, or its start
  std::string id;         // empty unless the model gave one
  bool is_whole = false;
};

struct CallsRead {
  // The last may be unfinished, if it names one of the tools and its arguments have begun. More text only adds to them.
  std::vector<ToolCall> calls;
  size_t bytes = 0;         // of the text, that they account for
  bool is_starved = false;  // more text may belong to them
};

// The calls at the start of `text`. `tools` is the request's list.
CallsRead read_calls(std::string_view text, const CallFormat& format, const jinja::Value& tools);

}  // namespace khipu
