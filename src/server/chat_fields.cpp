#include "server/chat_fields.h"

#include "server/prompt_fields.h"

namespace khipu::server {
namespace {

using jinja::Kind;
using jinja::Value;

void check_content(const Fields& message) {
  if (!message.has("content") || message.any("content").is(Kind::kString)) return;
  if (!message.any("content").is(Kind::kList)) message.refuse("content", "a string or an array of parts");
  for (const Fields& part : message.objects("content")) {
    refuse_if_media(part);
    if (part.text("type") != "text") part.refuse("type", "\"text\"");
    part.require("text");
    part.text("text");
  }
}

void check_message(const Fields& message) {
  message.require("role");
  if (message.text("role") != "assistant") message.require("content");
  check_content(message);
  message.text("reasoning_content");
  for (const Fields& call : message.objects("tool_calls")) call.object("function").require("name");
}

jinja::Dict read_variables(const Fields& body, jinja::Dict variables) {
  const auto set = [&](std::string_view name, Value value) {
    set_entry(variables, Value::string(name), std::move(value));
  };
  if (const std::string effort = body.text("reasoning_effort"); effort == "none") {
    set("enable_thinking", Value::boolean(false));
  } else if (!effort.empty()) {
    set("reasoning_effort", body.any("reasoning_effort"));
  }
  const Fields given = body.object("chat_template_kwargs");
  given.flag("enable_thinking");
  if (given.whole().is_absent()) return variables;
  constexpr size_t kMaxVariables = 256;
  if (given.whole().entries().size() > kMaxVariables) fail("`chat_template_kwargs` has over {} entries", kMaxVariables);
  for (const auto& [name, value] : given.whole().entries()) set(name.bytes(), value);
  return variables;
}

}  // namespace

ChatRequest read_chat(const Fields& body, const Service& service) {
  body.require("messages");
  for (const Fields& message : body.objects("messages")) check_message(message);
  jinja::List functions;
  for (const Fields& tool : body.objects("tools")) {
    if (tool.text("type", "function") != "function") continue;
    tool.object("function").require("name");
    if (tool.object("function").text("name").empty()) tool.object("function").refuse("name", "a name");
    functions.push_back(tool.whole());
  }
  ChatRequest request{.messages = body.list("messages"),
                      .tools = Value(std::move(functions)),
                      .variables = read_variables(body, service.options.template_variables),
                      .add_generation_prompt = body.flag("add_generation_prompt", true)};
  if (request.messages.empty()) fail("`messages` is empty");
  neutralise_billing_line(request.messages);

  const Value& last = request.messages.back();
  const bool is_open = has_role(last, "assistant") && !last.field("tool_calls").truthy() && request.messages.size() > 1;
  if (body.any("continue_final_message").truthy() && body.flag("add_generation_prompt")) {
    fail("`continue_final_message` and `add_generation_prompt` cannot both be true");
  }
  const bool by_default = service.options.continue_assistant && request.add_generation_prompt;
  request.continue_last =
      is_open && (body.has("continue_final_message") ? body.any("continue_final_message").truthy() : by_default);
  request.add_generation_prompt |= request.continue_last;
  return request;
}

}  // namespace khipu::server
