#include "server/translation.h"

#include <utility>

#include "chat/messages.h"
#include "server/prompt_fields.h"

namespace khipu::server {

using jinja::Kind;
using jinja::Value;

Value object_of(std::initializer_list<std::pair<std::string_view, Value>> members) {
  jinja::Dict entries;
  for (const auto& [name, value] : members) {
    if (!value.is_absent()) entries.emplace_back(Value::string(name), value);
  }
  return Value(std::move(entries));
}

Value text_content(const Fields& holder, std::string_view name) {
  if (!holder.has(name)) return Value::string("");
  if (holder.any(name).is(Kind::kString)) return holder.any(name);
  jinja::List parts;
  for (const Fields& part : holder.objects(name)) {
    refuse_if_media(part);
    if (!part.text("text").empty())
      parts.push_back(object_of({{"type", Value::string("text")}, {"text", part.any("text")}}));
  }
  return parts.empty() ? Value::string("") : Value(std::move(parts));
}

Translation::Translation(const Fields& body) : body_(body.whole()) {
  for (const std::string_view name : {"tool_choice", "n", "n_cmpl", "top_logprobs"}) set(name, Value::none());
}

void Translation::set(std::string_view name, Value value) { body_ = with(body_, name, std::move(value)); }

void Translation::close_turn() {
  if (!reasoning_ && !answer_ && calls_.empty()) return;
  const auto text = [](const std::string& bytes) { return Value::string(bytes, jinja::Origin::kCaller); };
  messages_.push_back(object_of({{"role", Value::string("assistant")},
                                 {"content", text(answer_.value_or(""))},
                                 {"reasoning_content", reasoning_ ? text(*reasoning_) : Value()},
                                 {"tool_calls", calls_.empty() ? Value() : Value(std::exchange(calls_, {}))}}));
  reasoning_ = answer_ = std::nullopt;
}

void Translation::add_message(std::string_view role, Value content) {
  close_turn();
  messages_.push_back(
      object_of({{"role", Value::string(role, jinja::Origin::kCaller)}, {"content", std::move(content)}}));
}

void Translation::add_result(const Value& call_id, Value content) {
  add_message("tool", std::move(content));
  messages_.back() = with(messages_.back(), "tool_call_id", call_id);
}

void Translation::add_reasoning(const std::string& text) {
  if (answer_ || !calls_.empty()) close_turn();
  reasoning_ = reasoning_.value_or("") + text;
}

void Translation::add_answer(const std::string& text) {
  // As the parts of one message's content are joined.
  answer_ = answer_ && !answer_->empty() && !text.empty() ? *answer_ + "\n" + text : answer_.value_or("") + text;
}

void Translation::add_call(const Value& id, const Value& name, const Value& arguments) {
  calls_.push_back(object_of({{"id", id},
                              {"type", Value::string("function")},
                              {"function", object_of({{"name", name}, {"arguments", arguments}})}}));
}

void Translation::add_tool(const Fields& tool, std::string_view schema_name) {
  tool.require("name");
  const Value function = object_of({{"name", tool.any("name")},
                                    {"description", Value::string(tool.text("description"), jinja::Origin::kCaller)},
                                    {"parameters", tool.object(schema_name).whole()}});
  tools_.push_back(object_of({{"type", Value::string("function")}, {"function", function}}));
}

void Translation::choose_tool(const Value& name) {
  set("tool_choice", object_of({{"function", object_of({{"name", name}})}}));
}

Fields Translation::finish() {
  close_turn();
  set("messages", Value(std::move(messages_)));
  set("tools", Value(std::move(tools_)));
  return {body_, ""};
}

}  // namespace khipu::server
