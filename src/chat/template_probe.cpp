#include "chat/template_probe.h"

#include <algorithm>

#include "base/error.h"
#include "chat/call_inference.h"
#include "chat/reply_parser.h"
#include "chat/scanner.h"
#include "jinja/json.h"

namespace khipu {
namespace {

using jinja::List;
using jinja::Value;

constexpr std::string_view kProbeText = "khipu-probe";
constexpr std::string_view kEarlierText = "khipu-earlier";
constexpr std::string_view kReasoningText = "khipu-reasoning";

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

Value parsed(const std::string& json) { return from_json(json, jinja::Origin::kTemplate, "a probe"); }

// What a template prints for the messages that follow a user's.
class Replies {
 public:
  Replies(const Probe& probe, MessageForm given) : form(std::move(given)), probe_(probe) {}

  std::string printed(List messages) const {
    messages.insert(messages.begin(), chat_message("user", kEarlierText));
    const std::string text = probe_(adapt_messages(messages, form), tools, /*opens_reply=*/false);
    return has(text, kEarlierText) ? text.substr(text.rfind(kEarlierText) + kEarlierText.size()) : "";
  }

  MessageForm form;
  Value tools;

 private:
  const Probe& probe_;
};

Value probe_tools() {
  List tools;
  for (const ToolCall& call : probe_calls()) {
    jinja::Dict properties = parsed(call.arguments).entries();
    for (auto& property : properties) property.second = parsed(R"({"type": "string", "description": "A text."})");
    tools.push_back(parsed(fmt::format(
        R"({{"type": "function", "function": {{"name": "{}", "description": "A tool.",
             "parameters": {{"type": "object", "properties": {}, "required": []}}}}}})",
        call.name, to_json(Value(std::move(properties))).bytes())));
  }
  return Value(std::move(tools));
}

Value calling(std::span<const ToolCall> calls) {
  List listed;
  for (const ToolCall& call : calls) {
    listed.push_back(
        parsed(fmt::format(R"({{"id": "{}", "type": "function", "function": {{"name": "{}", "arguments": {}}}}})",
                           call.id, call.name, quote_json(call.arguments))));
  }
  return with(chat_message("assistant", ""), "tool_calls", Value(std::move(listed)));
}

Value result_of(const ToolCall& call) {
  return with(with(chat_message("tool", kProbeText), "tool_call_id", Value::string(call.id)), "name",
              Value::string(call.name));
}

// The reasoning's markers, which some templates print around nothing, are no part of a call.
std::string_view calls_within(std::string_view printed, std::string_view plain, const ReplyFormat& replies) {
  Scanner scanner(part_that_differs(printed, plain));
  for (const std::string& marker : {replies.reasoning_open, replies.reasoning_close}) scanner.take(marker);
  return scanner.rest();
}

bool reads_back(const CallFormat& format, const Value& tools, std::string_view text, std::span<const ToolCall> calls) {
  ReplyParser parser({.calls = format, .tools = tools}, ReplyPhase::kAnswer);
  std::vector<ReplyPart> parts = parser.push(text);
  std::erase_if(parts, [](const ReplyPart& part) { return part.kind != ReplyPart::Kind::kCall; });
  for (const ReplyPart& part : parser.finish()) {
    if (part.kind == ReplyPart::Kind::kCall) parts.push_back(part);
  }
  return std::ranges::equal(parts, calls, [](const ReplyPart& part, const ToolCall& call) {
    return part.name == call.name && part.text == call.arguments;
  });
}

// Tries the ways of giving a call to the template, and keeps the first with which it is printed.
bool find_way_to_print(Replies& chat) {
  const auto is_printed = [&](ToolForm::Arguments arguments) {
    chat.form.tools.arguments = arguments;
    return has(chat.printed({calling(probe_calls().first(1))}), probe_calls()[0].name);
  };
  for (const bool null_content : {false, true}) {
    chat.form.tools.null_content = null_content;
    const bool takes_text = is_printed(ToolForm::Arguments::kText);
    if (is_printed(takes_text ? ToolForm::Arguments::kEither : ToolForm::Arguments::kObject)) return true;
    if (takes_text) return is_printed(ToolForm::Arguments::kText);
  }
  chat.form.tools = {};
  return false;
}

std::optional<CallFormat> printed_format(const Replies& chat, std::optional<CallFormat> known,
                                         const ReplyFormat& replies) {
  const std::span<const ToolCall> calls = probe_calls();
  const std::string plain = chat.printed({chat_message("assistant", kProbeText)});
  const std::string with_one = chat.printed({calling(calls.first(1))}), with_two = chat.printed({calling(calls)});
  const std::string_view one = calls_within(with_one, plain, replies), two = calls_within(with_two, plain, replies);
  const bool single = !has(two, calls[1].name);
  for (std::optional<CallFormat> format : {std::move(known), infer_call_format(one, two)}) {
    if (!format || !reads_back(*format, chat.tools, single ? one : two, single ? calls.first(1) : calls)) continue;
    format->single = single;
    format->python = has(one, "{'");
    return format;
  }
  return std::nullopt;
}

}  // namespace

std::optional<MessageForm> probe_message_form(const Probe& probe) {
  const auto rendered = [&](List messages) { return probe(std::move(messages), {}, /*opens_reply=*/true); };
  MessageForm form;
  // In quotes, it is part of a list that was printed as Python or JSON.
  const std::string parts = rendered({chat_message_with_parts("user", kProbeText)});
  const size_t found = parts.find(kProbeText);
  form.content_parts = has(parts, kProbeText) && (found == 0 || (parts[found - 1] != '\'' && parts[found - 1] != '"'));
  form.string_content = has(rendered({chat_message("user", kProbeText)}), kProbeText);
  if (!form.string_content && !form.content_parts) return std::nullopt;
  const Value system = chat_message("system", kProbeText), user = chat_message("user", "Hello");
  form.system_role = has(rendered(adapt_messages({system, user}, form)), kProbeText);
  // Some templates refuse a later one, some drop it, and some move it to the top.
  const std::string late =
      rendered(adapt_messages({user, chat_message("assistant", kEarlierText), system, user}, form));
  form.late_system = late.find(kProbeText, late.find(kEarlierText)) != std::string::npos;
  return form;
}

ReplyFormat probe_reply_format(std::string_view template_text, const MessageForm& form, const Probe& probe) {
  ReplyFormat known = recognise_reply_format(template_text);
  if (!known.reasoning_open.empty()) return known;
  // Otherwise a pair of tags may stand around the reasoning of a last message.
  const Value message = with(chat_message("assistant", kProbeText), "reasoning_content", Value::string(kReasoningText));
  const std::string printed = Replies(probe, form).printed({message});
  Scanner scanner(printed);
  const std::string_view before = without_outer_blanks(scanner.take_until(kReasoningText).value_or(""));
  const std::optional<std::string_view> close = scanner.take("<") ? scanner.take_until(">") : std::nullopt;
  if (!close || !before.ends_with('>') || !has(before, "<") || !has(scanner.rest(), kProbeText)) return known;
  return {std::string(before.substr(before.rfind('<'))), fmt::format("<{}>", *close)};
}

ToolForm probe_tool_form(std::string_view template_text, MessageForm form, const ReplyFormat& replies,
                         const Probe& probe) {
  const ToolCall& call = probe_calls()[0];
  const Value user = chat_message("user", "Hello");
  Replies chat(probe, std::move(form));
  chat.tools = probe_tools();
  const bool lists_tools = has(probe(adapt_messages({user}, chat.form), chat.tools, /*opens_reply=*/true), call.name);
  const bool prints_calls = find_way_to_print(chat);

  ToolForm found = chat.form.tools;
  found.lists_tools = lists_tools;
  found.prints_calls = prints_calls;
  found.prints_results = has(chat.printed({calling({&call, 1}), result_of(call)}), kProbeText);
  found.format = recognise_call_format(template_text);
  if (prints_calls && !replies.has_channels) found.format = printed_format(chat, found.format, replies);
  if (!prints_calls && !found.format) found.format = usual_call_format();
  if (!found.format) return found;
  const ToolCall long_id{call.name, call.arguments, call.id + call.id};
  found.format->short_ids = prints_calls && chat.printed({calling({&long_id, 1})}).empty();
  found.format->cdata = has(template_text, "<![CDATA[");
  return found;
}

}  // namespace khipu
