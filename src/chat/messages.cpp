#include "chat/messages.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/builtins.h"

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

Value text_part(const Value& text) { return with(with(Value(Dict()), "type", Value::string("text")), "text", text); }

Value adapt_content(const Value& content, const MessageForm& form) {
  Value adapted = content.is(Kind::kList) && form.content_parts ? content : joined_text(content);
  const bool needs_parts = adapted.is(Kind::kString) && form.content_parts && !form.string_content;
  return needs_parts ? Value(List{text_part(adapted)}) : adapted;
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
  return adapt_calls(message, form.tools);
}

Value numbered(const Value& value, Origin origin) {
  if (value.is(Kind::kString))
    return value.text().caller_ranges().empty() ? value : Value::string(value.bytes(), origin);
  if (value.is(Kind::kList)) {
    List items;
    for (const Value& item : value.items()) items.push_back(numbered(item, origin));
    return Value(std::move(items));
  }
  if (!value.is(Kind::kDict)) return value;
  Dict entries;
  for (const auto& [key, item] : value.entries()) entries.emplace_back(key, numbered(item, origin));
  return Value(std::move(entries));
}

// System text that the template cannot take joins a message beside it, or else becomes a user's. It keeps its place.
List fold_system_text(const List& messages, bool may_open) {
  List folded;
  for (auto first = messages.begin(); first != messages.end();) {
    const auto next = std::find_if(first, messages.end(), [](const Value& one) { return !has_role(one, "system"); });
    if (next == first || (may_open && folded.empty() && next == first + 1)) {
      folded.push_back(*first++);
      continue;
    }
    List texts;
    for (auto system = first; system != next; ++system) texts.push_back(joined_text(system->field("content")));
    Value host = may_open && folded.empty() ? *first : chat_message("user", "");
    first = next;
    if (has_role(host, "user") && next != messages.end() && has_role(*next, "user")) {
      host = *first++;
      texts.push_back(joined_text(host.field("content")));
    } else if (!folded.empty() && (has_role(folded.back(), "user") || has_role(folded.back(), "tool"))) {
      host = folded.back();
      folded.pop_back();
      texts.insert(texts.begin(), joined_text(host.field("content")));
    }
    folded.push_back(with(host, "content", join(texts, Text("\n\n"))));
  }
  return folded;
}

Value without_billing_stamp(const Value& text) {
  constexpr std::string_view kOpening = "x-anthropic-billing-header:";
  constexpr std::string_view kStamp = "cch=";
  if (!text.is(Kind::kString) || !text.bytes().starts_with(kOpening)) return text;
  std::string bytes = text.bytes();
  const size_t stamp = bytes.find(kStamp);
  if (stamp >= bytes.find('\n')) return text;
  const size_t begin = stamp + kStamp.size();
  return Value::string(bytes.replace(begin, bytes.find_first_of("; \r\n", begin) - begin, "fffff"), Origin::kCaller);
}

}  // namespace

bool has_role(const Value& message, std::string_view role) {
  const std::string actual = message.field("role").bytes();
  return actual == role || (actual == "developer" && role == "system");
}

Value with(const Value& dict, std::string_view key, Value value) {
  Dict entries = dict.entries();
  set_entry(entries, Value::string(key), std::move(value));
  return Value(std::move(entries));
}

Value joined_text(const Value& content) {
  if (!content.is(Kind::kList)) return content.is_absent() ? Value::string("") : content;
  List texts;
  for (const Value& part : content.items()) {
    texts.push_back(part.field("text"));
    if (!texts.back().is(Kind::kString)) fail("the chat template takes only text in a message's content");
  }
  return join(texts, Text("\n"));
}

Value chat_message(std::string_view role, std::string_view content) {
  return with(with(Value(Dict()), "role", Value::string(role)), "content", Value::string(content, Origin::kCaller));
}

Value chat_message_with_parts(std::string_view role, std::string_view content) {
  return with(chat_message(role, ""), "content", Value(List{text_part(Value::string(content, Origin::kCaller))}));
}

void neutralise_billing_line(List& messages) {
  if (messages.empty() || !has_role(messages[0], "system")) return;
  Value content = messages[0].field("content");
  if (content.is(Kind::kList) && content.truthy() && content.items()[0].is(Kind::kDict)) {
    List parts = content.items();
    parts[0] = with(parts[0], "text", without_billing_stamp(parts[0].field("text")));
    content = Value(std::move(parts));
  }
  messages[0] = with(messages[0], "content", without_billing_stamp(content));
}

List adapt_messages(const List& messages, const MessageForm& form, const Value& tools) {
  List adapted;
  for (const Value& message : messages) {
    if (!message.field("role").is(Kind::kString)) fail("message {} has no role", adapted.size() + 1);
    adapted.push_back(numbered(adapt_fields(message, form), jinja::caller_part(adapted.size())));
  }
  adapted = show_tool_use(adapted, tools, form.tools);
  if (!form.system_role || !form.late_system) adapted = fold_system_text(adapted, form.system_role);
  for (Value& message : adapted) {
    const Value content = message.field("content");
    const bool is_null = form.tools.null_content && message.field("tool_calls").truthy();
    message = with(message, "content", is_null ? Value::none() : adapt_content(content, form));
  }
  return adapted;
}

}  // namespace khipu
