#include "chat/messages.h"

#include <algorithm>

#include "base/error.h"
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

// Templates spell control tokens with these, as in '<|' + role + '|>'. Any other role stays the caller's text.
constexpr std::string_view kKnownRoles[] = {"system", "developer", "user",    "assistant",
                                            "tool",   "function",  "ipython", "observation"};

Value with(const Value& dict, std::string_view key, Value value) {
  Dict entries = dict.entries();
  set_entry(entries, Value::string(key), std::move(value));
  return Value(std::move(entries));
}

Value text_part(const Value& text) { return with(with(Value(Dict()), "type", Value::string("text")), "text", text); }

bool has_role(const Value& message, std::string_view role) { return message.field("role").bytes() == role; }

Value joined_text(const Value& content) {
  if (!content.is(Kind::kList)) return content.is_absent() ? Value::string("") : content;
  List texts;
  for (const Value& part : content.items()) {
    texts.push_back(part.field("text"));
    if (!texts.back().is(Kind::kString)) fail("the chat template takes only text in a message's content");
  }
  return join(texts, Text("\n"));
}

Value adapt_content(const Value& content, const MessageForm& form) {
  Value adapted = content.is(Kind::kList) && form.content_parts ? content : joined_text(content);
  const bool needs_parts = adapted.is(Kind::kString) && form.content_parts && !form.string_content;
  return needs_parts ? Value(List{text_part(adapted)}) : adapted;
}

// Requests carry a call's arguments as JSON in a string, and templates want the object.
Value parse_arguments(const Value& call) {
  const Value arguments = call.field("function").field("arguments");
  if (!arguments.is(Kind::kString)) return call;
  try {
    return with(call, "function",
                with(call.field("function"), "arguments", from_json(arguments.bytes(), Origin::kCaller, "")));
  } catch (const Error&) {
    return call;  // models do write broken JSON, and the chat has to go on
  }
}

Value adapt_fields(Value message, const MessageForm& form) {
  std::string role = message.field("role").bytes();
  if (role == "developer" && !form.developer_role) role = "system";
  if (std::find(std::begin(kKnownRoles), std::end(kKnownRoles), role) != std::end(kKnownRoles)) {
    message = with(message, "role", Value::string(role));
  }
  if (const Value reasoning = message.field("reasoning_content"); !reasoning.is_absent()) {
    if (message.field("thinking").is_absent()) message = with(message, "thinking", reasoning);
  }
  if (const Value calls = message.field("tool_calls"); calls.is(Kind::kList)) {
    List parsed;
    for (const Value& call : calls.items()) parsed.push_back(parse_arguments(call));
    message = with(message, "tool_calls", Value(std::move(parsed)));
  }
  return message;
}

// System text opens the user's message after it, or else becomes a user's message. It keeps its place either way.
List fold_system_text(const List& messages) {
  List folded;
  List waiting;
  const auto flush = [&](const Value& message) {
    folded.push_back(with(message, "content", join(std::exchange(waiting, {}), Text("\n\n"))));
  };
  for (const Value& message : messages) {
    if (has_role(message, "system")) {
      waiting.push_back(joined_text(message.field("content")));
    } else if (!waiting.empty() && has_role(message, "user")) {
      waiting.push_back(joined_text(message.field("content")));
      flush(message);
    } else {
      if (!waiting.empty()) flush(chat_message("user", ""));
      folded.push_back(message);
    }
  }
  if (!waiting.empty()) flush(chat_message("user", ""));
  return folded;
}

}  // namespace

Value chat_message(std::string_view role, std::string_view content) {
  return with(with(Value(Dict()), "role", Value::string(role)), "content", Value::string(content, Origin::kCaller));
}

Value chat_message_with_parts(std::string_view role, std::string_view content) {
  return with(chat_message(role, ""), "content", Value(List{text_part(Value::string(content, Origin::kCaller))}));
}

List adapt_messages(const List& messages, const MessageForm& form) {
  List adapted;
  for (const Value& message : messages) {
    if (!message.field("role").is(Kind::kString)) fail("message {} has no role", adapted.size() + 1);
    adapted.push_back(adapt_fields(message, form));
  }
  if (!form.system_role) adapted = fold_system_text(adapted);
  for (Value& message : adapted) message = with(message, "content", adapt_content(message.field("content"), form));
  return adapted;
}

}  // namespace khipu
