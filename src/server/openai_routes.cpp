// OpenAI's chat completions and completions.
#include <ctime>

#include "base/log.h"
#include "server/dialect.h"
#include "server/routes.h"
#include "tokenizer/tokenizer.h"

namespace khipu::server {
namespace {

using Kind = ReplyPart::Kind;

// In a stream, only the first piece of a call has more than its index and arguments.
void add_calls(JsonText& message, const Progress& progress, bool with_indices) {
  std::vector<JsonText> calls;
  for (const ReplyPart& part : progress.parts) {
    if (part.kind != Kind::kCall) continue;
    JsonText& call = calls.emplace_back(JsonText::object());
    JsonText function = JsonText::object();
    if (with_indices) call.add("index", part.index);
    if (!part.name.empty()) {
      call.add("id", part.id).add("type", "function");
      function.add("name", part.name);
    }
    call.add("function", function.add("arguments", part.text));
  }
  if (!calls.empty()) message.add("tool_calls", JsonText::array_of(calls));
}

class OpenAiDialect final : public Dialect {
 public:
  OpenAiDialect(const Call& call, Order order, bool is_chat)
      : Dialect(call, std::move(order)),
        is_chat_(is_chat),
        with_usage_(call.body.object("stream_options").flag("include_usage")),
        verbose_(call.body.flag("verbose", logs(LogLevel::kDebug))),
        id_(random_id(is_chat ? "chatcmpl-" : "cmpl-")) {}

  JsonText whole(std::span<const Choice> choices) override {
    JsonText all = JsonText::array();
    for (const Choice& choice : choices) {
      const std::string answer = choice.whole.text(Kind::kAnswer);
      JsonText message = JsonText::object({{"role", "assistant"}, {"content", answer}});
      if (const std::string reasoning = choice.whole.text(Kind::kReasoning); !reasoning.empty()) {
        message.add("reasoning_content", reasoning);
      }
      add_calls(message, choice.whole, /*with_indices=*/false);
      all.push(entry(choice, choice.whole, finish_reason(choice))
                   .add(is_chat_ ? "message" : "text", is_chat_ ? message : answer));
    }
    JsonText object = envelope(all);
    add_usage(object, total(choices));
    if (verbose_) {
      const std::string prompt = service_.tokenizer.detokenize(order_.prompts[0].tokens, /*special=*/true);
      object.add("__verbose",
                 JsonText::object({{"prompt", prompt}, {"tokens", JsonText::array_of(choices[0].whole.tokens)}}));
    }
    return object;
  }

  void opened(const Choice& choice, Events& events) override {
    if (is_chat_) events.add(chunk(choice, {}, JsonText::object({{"role", "assistant"}, {"content", {}}}), {}));
  }

  void waiting(const Choice& choice, Events& events) override { gained(choice, {}, events); }

  void gained(const Choice& choice, const Progress& progress, Events& events) override {
    // All that is left is the token that ended it.
    if (progress.parts.empty() && progress.odds.empty() && !progress.tokens.empty()) return;
    JsonText delta = JsonText::object();
    for (const auto& [kind, name] : {std::pair(Kind::kReasoning, "reasoning_content"), {Kind::kAnswer, "content"}}) {
      if (const std::string text = progress.text(kind); !text.empty()) delta.add(name, text);
    }
    add_calls(delta, progress, /*with_indices=*/true);
    JsonText object = chunk(choice, progress, delta, {});
    add_progress(object, choice.counts);
    events.add(object);
  }

  void ended(const Choice& choice, Events& events) override {
    JsonText object = chunk(choice, {}, JsonText::object(), finish_reason(choice));
    if (!with_usage_) is_chat_ ? add_report(object, choice.counts) : add_usage(object, choice.counts);
    events.add(object);
  }

  void closed(std::span<const Choice> choices, Events& events) override {
    if (with_usage_) {
      JsonText object = envelope(JsonText::array());
      add_usage(object, total(choices));
      events.add(object);
    }
    events.add(JsonText::verbatim("[DONE]"));
  }

 private:
  static JsonText finish_reason(const Choice& choice) {
    return choice.is_cut() ? "length" : choice.calls > 0 ? "tool_calls" : "stop";
  }

  JsonText envelope(const JsonText& choices) const {
    return JsonText::object({{"id", id_},
                             {"object", !is_chat_       ? "text_completion"
                                        : order_.stream ? "chat.completion.chunk"
                                                        : "chat.completion"},
                             {"created", created_},
                             {"model", service_.name()},
                             {"system_fingerprint", Service::build()},
                             {"choices", choices}});
  }

  JsonText entry(const Choice& choice, const Progress& progress, const JsonText& reason) const {
    const JsonText odds =
        progress.odds.empty() ? JsonText() : JsonText::object({{"content", describe_odds(progress.odds)}});
    return JsonText::object({{"index", choice.index}, {"finish_reason", reason}, {"logprobs", odds}});
  }

  JsonText chunk(const Choice& choice, const Progress& progress, const JsonText& delta, const JsonText& reason) const {
    JsonText one = entry(choice, progress, reason);
    return envelope(
        JsonText::array({is_chat_ ? one.add("delta", delta) : one.add("text", progress.text(Kind::kAnswer))}));
  }

  void add_usage(JsonText& object, const ReplyCounts& counts) const {
    object.add("usage", JsonText::object(
                            {{"prompt_tokens", counts.prompt_tokens},
                             {"completion_tokens", counts.generated_tokens},
                             {"total_tokens", counts.prompt_tokens + counts.generated_tokens},
                             {"prompt_tokens_details", JsonText::object({{"cached_tokens", counts.reused_tokens}})}}));
    add_report(object, counts);
  }

  bool is_chat_, with_usage_, verbose_;
  std::string id_;
  int64_t created_ = std::time(nullptr);
};

}  // namespace

std::unique_ptr<Answer> complete_chat(const Call& call) {
  return answer_in(std::make_unique<OpenAiDialect>(call, read_chat_order(call.body, call.service), true), call);
}

std::unique_ptr<Answer> complete_text(const Call& call) {
  if (call.body.flag("echo")) fail("`echo` is not supported");
  if (!call.body.text("suffix").empty()) fail("`suffix` is not supported: use /infill");
  return answer_in(std::make_unique<OpenAiDialect>(call, read_text_order(call.body, call.service), false), call);
}

}  // namespace khipu::server
