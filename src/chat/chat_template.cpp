#include "chat/chat_template.h"

#include <algorithm>

#include "base/log.h"
#include "chat/template_probe.h"
#include "jinja/builtins.h"

namespace khipu {
namespace {

using jinja::Kind;
using jinja::List;
using jinja::Value;

constexpr size_t kMaxLoggedWarnings = 5;

jinja::Template compile(const TemplateSource& source) try {
  return jinja::Template(source.text);
} catch (const Error& error) {
  fail("{}: {}", source.name, error.what());
}

Value today(std::string_view format) {
  return find_builtin(jinja::global_functions(), "strftime_now")({}, {List{Value::string(format)}});
}

// Values and bytes of text.
uint64_t weigh(const Value& value) {
  uint64_t weight = 1;
  if (value.is(Kind::kString)) weight += value.text().size();
  if (value.is_list_like()) {
    for (const Value& item : value.items()) weight += weigh(item);
  } else if (value.is(Kind::kDict)) {
    for (const auto& entry : value.entries()) weight += weigh(entry.first) + weigh(entry.second);
  }
  return weight;
}

// Published templates pass over the text several times, and some look at every message for each message.
uint64_t step_budget(const Value& variables, uint64_t messages) {
  constexpr uint64_t kMostSteps = 1'000'000'000;
  return std::min(kMostSteps, jinja::Template::kDefaultSteps + 32 * weigh(variables) + 64 * messages * messages);
}

}  // namespace

ChatTemplate::ChatTemplate(TemplateSource source) : source_(std::move(source)), template_(compile(source_)) {
  const std::span<const std::string> warnings = template_.warnings();
  for (const std::string& warning : warnings.first(std::min(warnings.size(), kMaxLoggedWarnings))) {
    log_warning("{}: {}; a chat that reaches it will fail", source_.name, warning);
  }
  const Probe probe = [this](List messages, const Value& tools, bool opens_reply) -> std::string {
    try {
      return render_unchanged({std::move(messages), tools, {}, opens_reply}).bytes();
    } catch (const Error&) {
      return {};
    }
  };
  const auto renders = [&] { return !probe({chat_message("user", "Hello")}, {}, /*opens_reply=*/true).empty(); };
  // transformers passes none, which a template made for tool use loops over.
  if (!renders()) no_tools_ = Value(List());
  if (const std::optional<MessageForm> form = probe_message_form(probe)) {
    form_ = *form;
    reply_format_ = probe_reply_format(source_.text, form_, probe);
    form_.tools = probe_tool_form(source_.text, form_, reply_format_, probe);
  } else {
    // One that fails may only need variables that the probes lack.
    if (renders()) {
      log_warning("{} leaves out the user's text: it should print the `content` of each of `messages`", source_.name);
    }
    reply_format_ = recognise_reply_format(source_.text);
    form_.tools.format = recognise_call_format(source_.text);
  }
  // Most templates print any role, so a probe cannot tell. Only gpt-oss's format has this one.
  form_.developer_role = reply_format_.has_channels;
}

jinja::Text ChatTemplate::render_unchanged(const ChatRequest& request) const {
  jinja::Dict variables;
  const auto set = [&](std::string_view name, Value value) {
    set_entry(variables, Value::string(name), std::move(value));
  };
  set("bos_token", Value::string(source_.bos_token));
  set("eos_token", Value::string(source_.eos_token));
  set("enable_thinking", Value::boolean(true));
  set("date_string", today("%d %b %Y"));
  set("datetime", today("%b %d %Y"));
  set("tools", request.tools.truthy() ? request.tools : no_tools_);
  set("documents", Value::none());
  set("add_generation_prompt", Value::boolean(request.add_generation_prompt));
  for (const auto& [name, value] : request.variables) set(name.bytes(), value);
  set("messages", Value(request.messages));
  return template_.render(variables, step_budget(Value(variables), request.messages.size()));
}

void ChatTemplate::open_reply(jinja::Text& prompt, const Value& message) const {
  const Value content = joined_text(message.field("content"));
  const Value reasoning = message.field("reasoning_content");
  const bool reasons = reasoning.is(Kind::kString) && reasoning.truthy() && !reply_format_.reasoning_open.empty();
  const bool was_open = ReplyFormat::ends_prompt(reply_format_.reasoning_open, prompt);
  if (reasons && !was_open) prompt.append(reply_format_.reasoning_open);
  if (reasons) prompt.append(reasoning.text());
  if (!content.truthy()) return;
  if (reasons || was_open) prompt.append(reply_format_.reasoning_close);
  prompt.append(reply_format_.answer_open);
  prompt.append(content.text());
}

jinja::Text ChatTemplate::render(const ChatRequest& request) const {
  ChatRequest adapted = request;
  adapted.messages = adapt_messages(request.messages, form_, request.tools);
  try {
    if (!request.continue_last) return render_unchanged(adapted);
    const Value last = adapted.messages.back();
    adapted.messages.pop_back();
    jinja::Text prompt = render_unchanged(adapted);
    open_reply(prompt, last);
    return prompt;
  } catch (const jinja::Refusal& refusal) {
    throw jinja::Refusal(fmt::format("{} rejects the messages: {}", source_.name, refusal.what()));
  } catch (const Error& error) {
    fail("{}: {}", source_.name, error.what());
  }
}

}  // namespace khipu
