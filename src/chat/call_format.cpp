#include "chat/call_format.h"

namespace khipu {
namespace {

using enum CallFormat::Body;

struct Known {
  std::string_view sign, second_sign;  // its templates spell both
  CallFormat format;
};

CallFormat tagged_functions(const char* open, const char* close, bool lines) {
  return {kTagged, open, close, "<function=", "</function>", ">", "<parameter=", ">", "</parameter>", "", "", lines};
}

CallFormat dsml(const std::string& wrapper) {
  return {.body = kTagged,
          .wrapper_open = "<｜DSML｜" + wrapper + ">",
          .wrapper_close = "</｜DSML｜" + wrapper + ">",
          .call_open = "<｜DSML｜invoke name=\"",
          .call_close = "</｜DSML｜invoke>",
          .name_close = "\">",
          .key_open = "<｜DSML｜parameter name=\"",
          .key_close = "\"",
          .value_close = "</｜DSML｜parameter>",
          .text_open = "string=\"true\">",
          .value_open = "string=\"false\">"};
}

// These have more to them than a rendering shows, or belong to templates that print no calls. The first that fits
// counts.
std::vector<Known> known_formats() {
  const CallFormat python = {
      .body = kPython, .wrapper_open = "<|tool_call_start|>", .wrapper_close = "<|tool_call_end|>", .listed = true};
  return {
      // Its parser's input is made from the channel's header: see ReplyParser.
      {"<|channel|>", "", {.body = kNamed, .call_open = "to=functions.", .name_close = "<|message|>", .single = true}},
      {"<|tool_call>",
       "",
       {.body = kNamed, .call_open = "<|tool_call>call:", .call_close = "<tool_call|>", .quote = "<|\"|>"}},
      {"｜DSML｜", "function_calls", dsml("function_calls")},
      {"｜DSML｜", "", dsml("tool_calls")},
      {"<｜tool▁calls▁begin｜>",
       "```json",
       {kNamed, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
        "```<｜tool▁call▁end｜>", "```json"}},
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
      {"<seed:tool_call>", "", tagged_functions("<seed:tool_call>", "</seed:tool_call>", false)},
      {"<function=", "<parameter=", tagged_functions("<tool_call>", "</tool_call>", true)},
      {"<arg_key>",
       "",
       {kTagged, "", "", "<tool_call>", "</tool_call>", "", "<arg_key>", "</arg_key>", "</arg_value>", "<arg_value>",
        "<arg_value>"}},
      {"<|tool_call_start|>", "", python},
      {"<|tool_list_start|>", "", python},
      {"List of tools: [", "<|im_start|>", python},
      {"<tool_call>", "", usual_call_format()},
      {"<|tool_call|>", "", {.body = kObject, .wrapper_open = "<|tool_call|>", .listed = true}}};
}

}  // namespace

// A tagged call may come without its wrapper.
std::vector<std::string> CallFormat::triggers() const {
  std::vector<std::string> found = {wrapper_open, wrapper_open.empty() || body == kTagged ? call_open : ""};
  std::erase(found, "");
  return found;
}

std::vector<std::string_view> CallFormat::markers() const {
  return {wrapper_open, wrapper_close, call_open,  call_close, name_close, key_open, key_close,
          value_close,  text_open,     value_open, quote,      id_open,    id_close};
}

CallFormat usual_call_format() { return {.body = kObject, .call_open = "<tool_call>", .call_close = "</tool_call>"}; }

std::optional<CallFormat> recognise_call_format(std::string_view template_text) {
  const auto spells = [&](std::string_view sign) { return template_text.find(sign) != std::string_view::npos; };
  for (Known& known : known_formats()) {
    if (spells(known.sign) && spells(known.second_sign)) return std::move(known.format);
  }
  return std::nullopt;
}

}  // namespace khipu
