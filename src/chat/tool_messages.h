// Tools, calls and results, in the shape in which a template shows them to its model.
#pragma once

#include "chat/call_format.h"
#include "jinja/value.h"

namespace khipu {

struct ToolForm {
  enum class Arguments {
    kEither,  // an object, or the text of one that is broken
    kObject,
    kText
  };

  std::optional<CallFormat> format;  // none if the template prints calls in a way that cannot be read
  Arguments arguments = Arguments::kEither;
  bool null_content = false;  // calls are printed only if their message's content is null
  // What the template leaves out is put into the text of the messages.
  bool lists_tools = true, prints_calls = true, prints_results = true;
};

// Requests carry a call's arguments as JSON in a string, and most templates want the object.
jinja::Value adapt_calls(const jinja::Value& message, const ToolForm& form);

// For messages whose calls have been adapted. It may add, split and join messages.
jinja::List show_tool_use(const jinja::List& messages, const jinja::Value& tools, const ToolForm& form);

}  // namespace khipu
