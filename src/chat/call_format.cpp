#include "chat/call_format.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace khipu {
namespace {

using enum CallFormat::Body;

struct Known {
  std::string_view sign, second_sign;  // its templates spell both
  CallFormat format;
};

constexpr CallFormat tagged_functions(std::string_view open, std::string_view close, bool lines) {
  return {kTagged, open,           close, "<function=", "</function>", ">", "<parameter=", ">",
          "",      "</parameter>", "",    "",           lines};
}

constexpr CallFormat dsml(std::string_view open, std::string_view close) {
  return {kTagged,
          open,
          close,
          "<｜DSML｜invoke name=\"",
          "</｜DSML｜invoke>",
          "\">",
          "<｜DSML｜parameter name=\"",
          ">",
          "",
          "</｜DSML｜parameter>"};
}

// The first that fits counts.
constexpr Known kKnown[] = {
    // Its parser's input is made from the channel's header: see ReplyParser.
    {"<|channel|>", "", {.body = kNamed, .call_open = "to=functions.", .name_close = "<|message|>"}},
    {"<|tool_call>",
     "",
     {.body = kNamed, .call_open = "<|tool_call>call:", .call_close = "<tool_call|>", .quote = "<|\"|>"}},
    {"｜DSML｜", "function_calls", dsml("<｜DSML｜function_calls>", "</｜DSML｜function_calls>")},
    {"｜DSML｜", "", dsml("<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>")},
    {"<｜tool▁calls▁begin｜>",
     "```json",
     {kNamed, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
      "```<｜tool▁call▁end｜>", "```json"}},
    {"<｜tool▁calls▁begin｜>",
     "",
     {kNamed, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>",
      "<｜tool▁sep｜>"}},
    {"<|tool_calls_section_begin|>",
     "",
     {.body = kNamed,
      .wrapper_open = "<|tool_calls_section_begin|>",
      .wrapper_close = "<|tool_calls_section_end|>",
      .call_open = "<|tool_call_begin|>",
      .call_close = "<|tool_call_end|>",
      .name_close = "<|tool_call_argument_begin|>",
      .name_is_id = true}},
    {"]<]minimax[>[",
     "",
     {kNested, "]<]minimax[>[<tool_call>", "]<]minimax[>[</tool_call>", "]<]minimax[>[<invoke name=\"",
      "]<]minimax[>[</invoke>", "\">", "]<]minimax[>["}},
    {"<minimax:tool_call>",
     "",
     {kTagged, "<minimax:tool_call>", "</minimax:tool_call>", "<invoke name=\"", "</invoke>", "\">",
      "<parameter name=\"", ">", "", "</parameter>"}},
    {"<seed:tool_call>", "", tagged_functions("<seed:tool_call>", "</seed:tool_call>", false)},
    {"<function=", "<parameter=", tagged_functions("<tool_call>", "</tool_call>", true)},
    {"<arg_key>",
     "",
     {kTagged, "", "", "<tool_call>", "</tool_call>", "", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}},
    {"[TOOL_CALLS]",
     "[ARGS]",
     {.body = kNamed, .call_open = "[TOOL_CALLS]", .name_close = "[ARGS]", .id_open = "[CALL_ID]"}},
    {"[TOOL_CALLS]", "", {.body = kObject, .wrapper_open = "[TOOL_CALLS]", .listed = true}},
    {"<|tool_call_start|>",
     "",
     {.body = kPython, .wrapper_open = "<|tool_call_start|>", .wrapper_close = "<|tool_call_end|>", .listed = true}},
    {"<|tool_list_start|>",
     "",
     {.body = kPython, .wrapper_open = "<|tool_call_start|>", .wrapper_close = "<|tool_call_end|>", .listed = true}},
    {"<tool_call>", "", {.body = kObject, .call_open = "<tool_call>", .call_close = "</tool_call>"}},
    {"<|tool_call|>", "", {.body = kObject, .wrapper_open = "<|tool_call|>", .listed = true}},
    {"<TOOLCALL>", "", {.body = kObject, .wrapper_open = "<TOOLCALL>", .wrapper_close = "</TOOLCALL>", .listed = true}},
    {"<function=", "", {.body = kNamed, .call_open = "<function=", .call_close = "</function>", .name_close = ">"}},
    {"tools", "\"parameters\"", {.body = kObject}},
};

}  // namespace

// A tagged call may come without its wrapper.
std::vector<std::string_view> CallFormat::triggers() const {
  std::vector<std::string_view> markers = {wrapper_open, wrapper_open.empty() || body == kTagged ? call_open : ""};
  std::erase(markers, "");
  return markers;
}

bool CallFormat::uses(std::string_view spelling) const {
  const auto has = [&](std::string_view marker) { return marker.find(spelling) != std::string_view::npos; };
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{wrapper_open, wrapper_close, call_open, call_close, name_close, key_open,
                                              key_close, value_open, value_close, id_open, quote},
      has);
}

std::string CallFormat::opening(std::string_view name) const {
  const bool breaks_line = body == kTagged || body == kNested || (body == kObject && !listed);
  std::string text(wrapper_open);
  if (breaks_line && !text.empty()) text += '\n';
  text.append(listed ? "[" : "").append(call_open);
  if (body == kObject) {
    text += breaks_line && !text.empty() ? "\n{\"name\":" : "{\"name\":";
    return name.empty() ? text : fmt::format("{} {},", text, quote_json(name));
  }
  if (name.empty()) return text;
  if (name_is_id) return fmt::format("{}functions.{}:", text, name);
  const bool closes_at_once = body == kTagged || body == kNested;
  return fmt::format("{}{}{}", text, name, body == kPython ? "(" : closes_at_once ? name_close : "");
}

std::optional<CallFormat> recognise_call_format(std::string_view template_text) {
  for (const Known& known : kKnown) {
    const auto spells = [&](std::string_view sign) { return template_text.find(sign) != std::string_view::npos; };
    if (spells(known.sign) && spells(known.second_sign)) return known.format;
  }
  return std::nullopt;
}

}  // namespace khipu
