// OpenAI's Responses API. Nothing is stored, so each request brings its whole conversation.
#include <ctime>

#include "chat/messages.h"
#include "server/dialect.h"
#include "server/routes.h"
#include "server/translation.h"

namespace khipu::server {
namespace {

using jinja::Value;
using Kind = ReplyPart::Kind;

void translate_item(const Fields& item, Translation& chat) {
  const std::string type = item.text("type", "message");
  if (type == "message") {
    item.require("role");
    item.require("content");
    const Value content = text_content(item, "content");
    item.text("role") == "assistant" ? chat.add_answer(joined_text(content).bytes())
                                     : chat.add_message(item.text("role"), content);
  } else if (type == "reasoning") {
    chat.add_reasoning(joined_text(text_content(item, item.any("content").truthy() ? "content" : "summary")).bytes());
  } else if (type == "function_call") {
    chat.add_call(item.any("call_id"), item.any("name"), item.any("arguments"));
  } else if (type == "function_call_output") {
    chat.add_result(item.any("call_id"), text_content(item, "output"));
  } else {
    item.refuse("type", "message, reasoning, function_call or function_call_output");
  }
}

void translate_choice(const Fields& body, Translation& chat) {
  if (!body.any("tool_choice").is(jinja::Kind::kDict)) return chat.set("tool_choice", body.any("tool_choice"));
  const Fields choice = body.object("tool_choice");
  if (choice.text("type") != "allowed_tools") return chat.choose_tool(choice.any("name"));
  jinja::List tools;
  for (const Fields& tool : choice.objects("tools")) {
    tools.push_back(object_of({{"type", tool.any("type")}, {"function", tool.whole()}}));
  }
  const Value allowed = object_of({{"mode", choice.any("mode")}, {"tools", Value(std::move(tools))}});
  chat.set("tool_choice", object_of({{"type", choice.any("type")}, {"allowed_tools", allowed}}));
}

Fields translate(const Fields& body) {
  if (body.has("previous_response_id"))
    fail("`previous_response_id` is not supported: send the whole conversation as `input`");
  Translation chat(body);
  if (!body.text("instructions").empty()) chat.add_message("system", body.any("instructions"));
  body.require("input");
  if (body.any("input").is(jinja::Kind::kString)) {
    chat.add_message("user", body.any("input"));
  } else {
    for (const Fields& item : body.objects("input")) translate_item(item, chat);
  }
  for (const Fields& tool : body.objects("tools")) {
    tool.text("type") == "function" ? chat.add_tool(tool, "parameters") : chat.add_foreign_tool(tool);
  }
  translate_choice(body, chat);
  chat.set("max_tokens", Value::integer(body.count("max_output_tokens", -1)));
  chat.set("reasoning_effort", body.object("reasoning").any("effort"));
  chat.set("response_format", body.object("text").any("format"));
  chat.set("continue_final_message", Value::boolean(false));
  return chat.finish();
}

JsonText describe_content(const ReplyPart& part) {
  if (part.kind == Kind::kReasoning) return typed("reasoning_text").add("text", part.text);
  return typed("output_text")
      .add("text", part.text)
      .add("annotations", JsonText::array())
      .add("logprobs", JsonText::array());
}

class ResponsesDialect final : public Dialect {
 public:
  using Dialect::Dialect;

  JsonText whole(std::span<const Choice> choices) override { return describe_response(choices[0]); }

  void opened(const Choice& choice, Events& events) override {
    add("created", JsonText::object({{"response", describe_response(choice)}}), events);
    waiting(choice, events);
  }

  void waiting(const Choice& choice, Events& events) override {
    JsonText event = JsonText::object({{"response", describe_response({})}});
    add_progress(event, choice.counts);
    add("in_progress", event, events);
  }

  void gained(const Choice& choice, const Progress& progress, Events& events) override {
    for (const ReplyPart& part : progress.parts) {
      if (!open_ || !part.continues(*open_)) {
        close_item(events);
        const ReplyPart& empty = open_.emplace(ReplyPart{part.kind, "", part.name, part.id});
        add("output_item.added", place(part).add("item", describe_item(empty, items_, false)), events);
        if (part.kind != Kind::kCall)
          add("content_part.added", place(part).add("part", describe_content(empty)), events);
      }
      if (open_) {
        open_->text += part.text;
        open_->is_whole = part.is_whole;
      }
      JsonText delta = place(part).add("delta", part.text).add("logprobs", JsonText::array());
      add_progress(delta, choice.counts);
      add(stem(part.kind) + ".delta", delta, events);
    }
  }

  void ended(const Choice& choice, Events& events) override {
    close_item(events);
    JsonText event = JsonText::object({{"response", describe_response(choice)}});
    add_report(event, choice.counts);
    add(choice.is_cut() ? "incomplete" : "completed", event, events);
  }

  std::string_view error_event() const override { return "error"; }

 private:
  static std::string stem(Kind kind) {
    return kind == Kind::kAnswer ? "output_text" : kind == Kind::kCall ? "function_call_arguments" : "reasoning_text";
  }

  std::string item_id(const ReplyPart& part, size_t index) const {
    return fmt::format("{}_{}{}",
                       part.kind == Kind::kAnswer ? "msg"
                       : part.kind == Kind::kCall ? "fc"
                                                  : "rs",
                       id_, index);
  }
  JsonText place(const ReplyPart& part) const {
    return JsonText::object({{"item_id", item_id(part, items_)}, {"output_index", items_}, {"content_index", 0}});
  }

  void add(const std::string& name, JsonText event, Events& events) {
    const std::string type = "response." + name;
    events.add(event.add("type", type).add("sequence_number", events_++), type);
  }

  JsonText describe_item(const ReplyPart& part, size_t index, bool done) const {
    JsonText item = typed(part.kind == Kind::kAnswer ? "message"
                          : part.kind == Kind::kCall ? "function_call"
                                                     : "reasoning");
    const bool is_cut = part.kind == Kind::kCall && !part.is_whole;
    item.add("id", item_id(part, index)).add("status", !done ? "in_progress" : is_cut ? "incomplete" : "completed");
    if (part.kind == Kind::kCall)
      return item.add("call_id", part.id).add("name", part.name).add("arguments", part.text);
    item.add("content", done ? JsonText::array({describe_content(part)}) : JsonText::array());
    return part.kind == Kind::kAnswer ? item.add("role", "assistant") : item.add("summary", JsonText::array());
  }

  void close_item(Events& events) {
    if (!open_) return;
    const ReplyPart part = *open_;
    if (part.kind == Kind::kCall) {
      add("function_call_arguments.done", place(part).add("name", part.name).add("arguments", part.text), events);
    } else {
      add(stem(part.kind) + ".done", place(part).add("text", part.text).add("logprobs", JsonText::array()), events);
      add("content_part.done", place(part).add("part", describe_content(part)), events);
    }
    add("output_item.done", place(part).add("item", describe_item(part, items_, true)), events);
    ++items_;
  }

  JsonText describe_response(const Choice& choice) const {
    JsonText output = JsonText::array();
    for (size_t index = 0; const ReplyPart& part : choice.whole.parts) output.push(describe_item(part, index++, true));
    JsonText response = JsonText::object(
        {{"id", "resp_" + id_},
         {"object", "response"},
         {"created_at", created_},
         {"model", service_.name()},
         {"status", !choice.end       ? "in_progress"
                    : choice.is_cut() ? "incomplete"
                                      : "completed"},
         {"incomplete_details", choice.is_cut() ? JsonText::object({{"reason", "max_output_tokens"}}) : JsonText()},
         {"output", output},
         {"parallel_tool_calls", order_.parallel_calls},
         {"tool_choice", "auto"},
         {"tools", JsonText::array()}});
    if (!choice.end) return response;
    const ReplyCounts& counts = choice.counts;
    response.add(
        "usage",
        JsonText::object({{"input_tokens", counts.prompt_tokens},
                          {"input_tokens_details", JsonText::object({{"cached_tokens", counts.reused_tokens}})},
                          {"output_tokens", counts.generated_tokens},
                          {"output_tokens_details", JsonText::object({{"reasoning_tokens", counts.reasoning_tokens}})},
                          {"total_tokens", counts.prompt_tokens + counts.generated_tokens}}));
    add_report(response, counts);
    return response;
  }

  std::string id_ = random_id("");
  int64_t created_ = std::time(nullptr);
  std::optional<ReplyPart> open_;
  size_t items_ = 0, events_ = 0;
};

}  // namespace

std::unique_ptr<Answer> create_response(const Call& call) {
  return answer_in(std::make_unique<ResponsesDialect>(call, read_chat_order(translate(call.body), call.service)), call);
}

}  // namespace khipu::server
