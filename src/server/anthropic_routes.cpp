// Anthropic's Messages API.
#include "server/dialect.h"
#include "server/routes.h"
#include "server/translation.h"

namespace khipu::server {
namespace {

using jinja::Value;
using Kind = ReplyPart::Kind;

constexpr int kUsualMaxTokens = 4096;

void translate_message(const Fields& message, Translation& chat) {
  message.require("role");
  message.require("content");
  const std::string role = message.text("role");
  if (message.any("content").is(jinja::Kind::kString)) {
    return role == "assistant" ? chat.add_answer(message.text("content"))
                               : chat.add_message(role, message.any("content"));
  }
  for (const Fields& block : message.objects("content")) {
    const std::string type = block.text("type");
    if (type == "tool_result") chat.add_result(block.any("tool_use_id"), text_content(block, "content"));
    if (type == "thinking") chat.add_reasoning(block.text("thinking"));
    if (type == "tool_use") chat.add_call(block.any("id"), block.any("name"), block.object("input").whole());
    if (type == "text" && role == "assistant") chat.add_answer(block.text("text"));
  }
  if (const Value text = text_content(message, "content"); role != "assistant" && text.truthy())
    chat.add_message(role, text);
}

Fields translate(const Fields& body) {
  Translation chat(body);
  if (body.any("system").truthy()) chat.add_message("system", text_content(body, "system"));
  body.require("messages");
  for (const Fields& message : body.objects("messages")) translate_message(message, chat);
  // Those that have a type of their own run on Anthropic's side.
  for (const Fields& tool : body.objects("tools")) {
    tool.text("type", "custom") == "custom" ? chat.add_tool(tool, "input_schema") : chat.add_foreign_tool(tool);
  }
  const Fields choice = body.object("tool_choice");
  const std::string chosen = choice.text("type", "auto");
  chosen == "tool" ? chat.choose_tool(choice.any("name"))
                   : chat.set("tool_choice", Value::string(chosen == "any" ? "required" : chosen));
  chat.set("parallel_tool_calls", Value::boolean(!choice.flag("disable_parallel_tool_use")));
  body.texts("stop_sequences");
  chat.set("stop", body.any("stop_sequences"));
  chat.set("max_tokens", Value::integer(body.count("max_tokens", kUsualMaxTokens)));
  const Fields thinking = body.object("thinking");
  if (thinking.text("type") == "disabled") chat.set("reasoning_effort", Value::string("none"));
  if (thinking.has("budget_tokens")) chat.set("thinking_budget_tokens", thinking.any("budget_tokens"));
  if (const Fields format = body.object("output_config").object("format"); format.has("schema"))
    chat.set("json_schema", format.any("schema"));
  return chat.finish();
}

// With `whole` it has its text, and otherwise is empty, as it starts in a stream.
JsonText describe_block(const ReplyPart& part, bool whole) {
  const std::string_view text = whole ? std::string_view(part.text) : "";
  if (part.kind == Kind::kAnswer) return typed("text").add("text", text);
  if (part.kind == Kind::kReasoning) return typed("thinking").add("thinking", text).add("signature", "");
  return typed("tool_use")
      .add("id", part.id)
      .add("name", part.name)
      .add("input", JsonText::verbatim(whole ? part.text : "{}"));
}

// Here the input tokens leave out the cached ones.
JsonText describe_usage(int prompt_tokens, const ReplyCounts& counts) {
  return JsonText::object({{"input_tokens", prompt_tokens - counts.reused_tokens},
                           {"cache_read_input_tokens", counts.reused_tokens},
                           {"output_tokens", counts.generated_tokens}});
}

class AnthropicDialect final : public Dialect {
 public:
  using Dialect::Dialect;

  JsonText whole(std::span<const Choice> choices) override {
    JsonText object = describe_message(choices[0]);
    add_notes(object, choices[0].counts);
    return object;
  }

  void opened(const Choice& choice, Events& events) override {
    events.add(typed("message_start").add("message", describe_message(choice)), "message_start");
  }

  void waiting(const Choice& /*choice*/, Events& events) override { events.add(typed("ping"), "ping"); }

  void gained(const Choice& /*choice*/, const Progress& progress, Events& events) override {
    for (const ReplyPart& part : progress.parts) {
      if (open_ != part.kind || !part.name.empty()) {
        close_block(events);
        open_ = part.kind;
        add_block_event("content_block_start", "content_block", describe_block(part, false), events);
      }
      const JsonText delta = part.kind == Kind::kAnswer ? typed("text_delta").add("text", part.text)
                             : part.kind == Kind::kCall ? typed("input_json_delta").add("partial_json", part.text)
                                                        : typed("thinking_delta").add("thinking", part.text);
      add_block_event("content_block_delta", "delta", delta, events);
    }
  }

  void ended(const Choice& choice, Events& events) override {
    close_block(events);
    JsonText delta = JsonText::object();
    JsonText event = typed("message_delta").add("delta", add_stop(delta, choice));
    events.add(event.add("usage", describe_usage(prompt_tokens(), choice.counts)), "message_delta");
    JsonText last = typed("message_stop");
    add_notes(last, choice.counts);
    events.add(last, "message_stop");
  }

  std::string_view error_event() const override { return "error"; }

 private:
  int prompt_tokens() const { return static_cast<int>(order_.prompts[0].tokens.size()); }

  static JsonText& add_stop(JsonText& object, const Choice& choice) {
    const bool by_string = choice.end == ReplyEnd::kStopString;
    const char* reason = choice.is_cut()    ? "max_tokens"
                         : choice.calls > 0 ? "tool_use"
                         : by_string        ? "stop_sequence"
                                            : "end_turn";
    return object.add("stop_reason", choice.end ? reason : JsonText())
        .add("stop_sequence", by_string ? choice.stop_string : JsonText());
  }

  JsonText describe_message(const Choice& choice) const {
    JsonText blocks = JsonText::array();
    for (const ReplyPart& part : choice.whole.parts) {
      // An input has to be an object, and that of a call that was cut short is none.
      if (part.kind != Kind::kCall || part.is_whole) blocks.push(describe_block(part, true));
    }
    JsonText message = typed("message").add("id", id_).add("role", "assistant").add("model", service_.name());
    return add_stop(message.add("content", blocks), choice)
        .add("usage", describe_usage(prompt_tokens(), choice.counts));
  }

  void add_block_event(std::string_view type, std::string_view name, const JsonText& value, Events& events) const {
    events.add(typed(type).add("index", blocks_).add(name, value), type);
  }

  void close_block(Events& events) {
    if (!open_) return;
    if (open_ == Kind::kReasoning)
      add_block_event("content_block_delta", "delta", typed("signature_delta").add("signature", ""), events);
    events.add(typed("content_block_stop").add("index", blocks_++), "content_block_stop");
  }

  std::string id_ = random_id("msg_");
  std::optional<Kind> open_;
  int blocks_ = 0;  // that have been closed
};

}  // namespace

std::unique_ptr<Answer> create_message(const Call& call) {
  return answer_in(std::make_unique<AnthropicDialect>(call, read_chat_order(translate(call.body), call.service)), call);
}

std::unique_ptr<Answer> count_message_tokens(const Call& call) {
  return count_chat_tokens({call.service, call.request, call.owner, translate(call.body), call.wake});
}

}  // namespace khipu::server
