// How a model writes tool calls. A format is data for a few kinds of body.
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
  std::string wrapper_open, wrapper_close;  // around one call or several
  std::string call_open, call_close;
  std::string name_close;
  std::string key_open, key_close, value_close;
  std::string text_open, value_open;  // before a string, and before any other value
  bool lines_around_values = false;
  bool cdata = false;   // a string may be in XML's <![CDATA[ ]]>
  bool listed = false;  // the calls are in [ ], with commas between them
  bool single = false;  // there is at most one in a turn

  std::string quote;    // around strings, in place of quotation marks
  bool python = false;  // an object of arguments may have Python's literals

  std::string name_key = "name", arguments_key = "arguments";
  std::string extra_key;  // of a third member, which holds an id if it is "id"

  // For an id that the model makes up.
  std::string id_open;      // between the name and the id after it
  std::string id_close;     // between the id and the name after it
  bool name_is_id = false;  // it is "functions.NAME:NUMBER"
  bool short_ids = false;   // the template takes only kShortIdLength letters and digits

  // Without any, calls are bare, and open the answer.
  std::vector<std::string> triggers() const;
  // In a fixed order, with the empty ones.
  std::vector<std::string_view> markers() const;
  bool has_tags() const { return body == Body::kTagged || body == Body::kNested; }
};

inline constexpr int kShortIdLength = 9;

// From the markers that a template spells.
std::optional<CallFormat> recognise_call_format(std::string_view template_text);
// For a template that has no format of its own. Most models have seen this one.
CallFormat usual_call_format();

}  // namespace khipu
