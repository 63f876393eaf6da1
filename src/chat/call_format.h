// How a model writes tool calls. A format is data for a few kinds of body, and is recognised from its template.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khipu {

// A call is `call_open`, a body and `call_close`. Blanks may stand between markers, and closing ones may be missing at
// the end of a reply.
struct CallFormat {
  enum class Body {
    kObject,  // {"name": ..., "arguments": {...}}
    kNamed,   // the name, `name_close`, and an object
    kPython,  // name(key=value, ...)
    kTagged,  // the name, `name_close`, and for each argument `key_open`, its key, `key_close`, text, `value_close`
    kNested   // the name, `name_close`, and <key>text</key> with `key_open` before each tag; lists hold <item>s
  };

  Body body = Body::kObject;
  std::string_view wrapper_open, wrapper_close;  // around one call or several
  std::string_view call_open, call_close;
  std::string_view name_close;
  std::string_view key_open, key_close, value_open, value_close;
  std::string_view id_open;  // between the name and an id that the model makes up
  std::string_view quote;    // around strings, in place of quotation marks
  bool lines_around_values = false;
  bool listed = false;      // the calls are in [ ], with commas between them
  bool name_is_id = false;  // it is "functions.NAME:NUMBER"

  // Without any, a call is a bare object at the start of the answer.
  std::vector<std::string_view> triggers() const;
  bool uses(std::string_view spelling) const;
  // What starts a call, of this function if one is named.
  std::string opening(std::string_view name) const;
};

std::optional<CallFormat> recognise_call_format(std::string_view template_text);

}  // namespace khipu
