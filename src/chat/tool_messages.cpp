#include "chat/tool_messages.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "chat/messages.h"
#include "jinja/builtins.h"
#include "jinja/json.h"

namespace khipu {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::List;
using jinja::Origin;
using jinja::Text;
using jinja::Value;
using Body = CallFormat::Body;

Value adapt_arguments(const Value& arguments, ToolForm::Arguments wanted) {
  if (wanted == ToolForm::Arguments::kText) return arguments.is(Kind::kDict) ? Value(to_json(arguments)) : arguments;
  if (arguments.is_absent()) return Value(Dict());
  if (!arguments.is(Kind::kString)) return arguments;
  try {
    Value object = from_json(arguments.bytes(), Origin::kCaller, "");
    if (object.is(Kind::kDict)) return object;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a call may have been cut short, and the chat has to go on
  }
  return wanted == ToolForm::Arguments::kObject || !arguments.truthy() ? Value(Dict()) : arguments;
}

std::string text_field(const Value& holder, std::string_view key) {
  const Value value = holder.field(key);
  return value.is(Kind::kString) ? value.bytes() : "";
}

// The same for a call and for its result, in every request. FNV-1a.
Value with_short_id(const Value& holder, std::string_view key) {
  const std::string given = text_field(holder, key);
  if (given.size() == kShortIdLength) return holder;
  const size_t hash = std::hash<std::string>()(given);
  return with(holder, key, Value::string(fmt::format("{:016x}", hash).substr(16 - kShortIdLength)));
}

List calls_of(const Value& message) {
  const Value calls = message.field("tool_calls");
  return calls.is(Kind::kList) ? calls.items() : List();
}

void spell_arguments(const Value& arguments, const CallFormat& format, Text& text) {
  if (format.body != Body::kPython && !format.has_tags()) return text.append(to_json(arguments));
  text.append(format.has_tags() ? "" : "(");
  const char* separator = "";
  for (const auto& [key, value] : arguments.is(Kind::kDict) ? arguments.entries() : Dict()) {
    const bool is_text = format.has_tags() && value.is(Kind::kString);
    const std::string line = format.lines_around_values ? "\n" : "";
    text.append(format.has_tags() ? line + format.key_open : std::exchange(separator, ", "));
    text.append(key.text());
    text.append(format.has_tags() ? format.key_close + (is_text ? format.text_open : format.value_open) + line : "=");
    text.append(is_text ? value.text() : to_json(value));
    text.append(line + format.value_close);
  }
  text.append(format.has_tags() ? "" : ")");
}

// As the model would have written them.
Text spelled(const List& calls, const CallFormat& format) {
  const char* line = format.body == Body::kObject && !format.listed && !format.call_open.empty() ? "\n" : "";
  Text text(format.wrapper_open + (format.listed ? "[" : ""));
  for (const Value& call : calls) {
    const Value name = call.field("function").field("name"), arguments = call.field("function").field("arguments");
    text.append((&call == calls.data() ? "" : format.listed ? ", " : line) + format.call_open + line);
    if (format.body == Body::kObject) {
      text.append(to_json(with(with(Value(Dict()), format.name_key, name), format.arguments_key, arguments)));
    } else {
      text.append(name.text());
      text.append(format.name_close);
      spell_arguments(arguments, format, text);
    }
    text.append(line + format.call_close);
  }
  text.append((format.listed ? "]" : "") + format.wrapper_close);
  return text;
}

Text tool_instructions(const Value& tools, const CallFormat& format) {
  Text text("You can call these tools:\n<tools>\n");
  for (const Value& tool : tools.items()) {
    text.append(to_json(tool));
    text.append("\n");
  }
  text.append("</tools>\nTo call one, write:\n");
  const char* example = R"({"function": {"name": "TOOL_NAME", "arguments": {"ARGUMENT_NAME": "VALUE"}}})";
  text.append(spelled({from_json(example, Origin::kTemplate, "")}, format));
  return text;
}

Value with_more_text(const Value& message, const Value& more, std::string_view separator) {
  const Value text = joined_text(message.field("content"));
  return with(message, "content", text.truthy() ? join({text, more}, Text(separator)) : more);
}

// Each call gets a turn of its own, with its result after it.
List one_call_to_a_turn(const List& messages) {
  List turns;
  for (auto next = messages.begin(); next != messages.end();) {
    Value message = *next++;
    const List calls = calls_of(message);
    if (calls.size() < 2) {
      turns.push_back(std::move(message));
      continue;
    }
    const auto end = std::find_if(next, messages.end(), [](const Value& one) { return !has_role(one, "tool"); });
    std::multimap<std::string, Value> results;
    for (; next != end; ++next) results.emplace(text_field(*next, "tool_call_id"), *next);
    for (const Value& call : calls) {
      turns.push_back(with(std::exchange(message, chat_message("assistant", "")), "tool_calls", Value(List{call})));
      const auto own = results.find(text_field(call, "id"));
      if (own != results.end()) turns.push_back(results.extract(own).mapped());
    }
    for (const auto& left : results) turns.push_back(left.second);
  }
  return turns;
}

// Such templates often insist that the user and the assistant take turns.
List results_as_user_text(const List& messages) {
  List turns, texts;
  const auto close_results = [&] {
    if (!texts.empty())
      turns.push_back(with(chat_message("user", ""), "content", join(std::exchange(texts, {}), Text("\n"))));
  };
  for (const Value& message : messages) {
    if (has_role(message, "tool")) {
      texts.insert(texts.end(), {Value::string("<tool_response>"), joined_text(message.field("content")),
                                 Value::string("</tool_response>")});
    } else if (has_role(message, "user") && !texts.empty()) {
      texts.push_back(joined_text(message.field("content")));
    } else {
      close_results();
      turns.push_back(message);
    }
  }
  close_results();
  return turns;
}

}  // namespace

Value adapt_calls(const Value& message, const ToolForm& form) {
  const bool short_ids = form.format && form.format->short_ids;
  if (short_ids && has_role(message, "tool")) return with_short_id(message, "tool_call_id");
  List calls = calls_of(message);
  for (Value& call : calls) {
    const Value function = call.field("function");
    if (!function.is(Kind::kDict)) continue;
    call = with(call, "function",
                with(function, "arguments", adapt_arguments(function.field("arguments"), form.arguments)));
    if (short_ids) call = with_short_id(call, "id");
  }
  return calls.empty() ? message : with(message, "tool_calls", Value(std::move(calls)));
}

List show_tool_use(const List& messages, const Value& tools, const ToolForm& form) {
  if (!form.format) return messages;
  List shown = form.format->single ? one_call_to_a_turn(messages) : messages;
  for (Value& message : shown) {
    const List calls = form.prints_calls ? List() : calls_of(message);
    if (!calls.empty()) message = with_more_text(message, Value(spelled(calls, *form.format)), "\n");
  }
  if (!form.prints_results) shown = results_as_user_text(shown);
  if (form.lists_tools || !tools.truthy()) return shown;
  if (shown.empty() || !has_role(shown[0], "system")) shown.insert(shown.begin(), chat_message("system", ""));
  shown[0] = with_more_text(shown[0], Value(tool_instructions(tools, *form.format)), "\n\n");
  return shown;
}

}  // namespace khipu
