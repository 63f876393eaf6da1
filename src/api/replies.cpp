// Requests to an engine, and the handles of their replies.
#include "api/engine.h"
#include "chat/chat_prompt.h"
#include "engine/sampler.h"

using namespace khipu;
using namespace khipu::api;

namespace khipu::api {

// The engine may still hold it when its reply has been freed.
class Waker {
 public:
  Waker(khipu_wake_callback callback, void* data) : callback_(callback), data_(data) {}

  void wake() {
    const std::lock_guard lock(mutex_);
    if (callback_ != nullptr) callback_(data_);
  }
  void silence() {
    const std::lock_guard lock(mutex_);
    callback_ = nullptr;
  }

 private:
  std::mutex mutex_;
  khipu_wake_callback callback_;
  void* data_;
};

}  // namespace khipu::api

struct khipu_reply {
  static constexpr const char* kName = "reply";

  std::shared_ptr<Waker> waker;
  bool single_call = false;
  std::shared_ptr<Ticket> ticket;
  ReplyEvent last;
  std::vector<ReplyPart> calls;
  // Of the last event.
  std::string answer, reasoning;
  std::vector<Token> likely_tokens;
  std::vector<float> log_probabilities;
  std::atomic<bool> busy = false;
};

namespace {

static_assert(KHIPU_MISS_GAP == static_cast<int>(Miss::Kind::kGap) &&
              KHIPU_END_CANCELLED == 1 + static_cast<int>(ReplyEnd::kCancelled));

void read_tool_use(const khipu_request& given, const ChatTemplate& chat_template, const jinja::Value& tools,
                   ReplyFormat& format) {
  if (given.tool_choice == KHIPU_TOOLS_NONE || !tools.truthy()) return;
  for (const jinja::Value& tool : tools.items()) {
    if (!tool.field("function").field("name").is(jinja::Kind::kString))
      fail("each tool needs a `function` with a `name`");
  }
  format.calls = chat_template.call_format();
  if (!format.calls) return;
  format.tools = tools;
  format.calls->single |= given.single_call;
  format.needs_call = given.tool_choice == KHIPU_TOOLS_REQUIRED;
}

void read_prompt(const LoadedModel& model, const khipu_request& given, ReplyRequest& request) {
  if (given.chat != nullptr && given.token_count > 0) fail("a request has a `chat` or `tokens`, not both");
  if (const khipu_chat* either = given.chat != nullptr ? given.chat : given.read_as) {
    with_chat(model, either, [&](const ChatTemplate& chat_template, const ChatRequest& messages) {
      PreparedChat chat = prepare_chat(chat_template, messages, model.tokenizer());
      request.prompt = std::move(chat.prompt);
      request.options.format = chat_template.reply_format();
      request.options.format.may_reason = chat.may_reason;
      request.options.phase = chat.phase;
      read_tool_use(given, chat_template, messages.tools, request.options.format);
    });
  }
  if (given.chat != nullptr) return;
  const std::span<const Token> tokens = array_of(given.tokens, given.token_count, "tokens");
  check_tokens(tokens, model.tokenizer());
  request.prompt = plain_prompt({tokens.begin(), tokens.end()}, model.tokenizer());
}

ReplyOptions read_reply_options(const khipu_request& given) {
  constexpr int kMaxOdds = 1000;
  check_range(given.max_tokens, 0, INT32_MAX, "max_tokens");
  check_range(given.tool_choice, KHIPU_TOOLS_NONE, KHIPU_TOOLS_REQUIRED, "tool_choice");
  check_range(given.reasoning_tokens, 0, INT32_MAX, "reasoning_tokens");
  check_range(given.odds, 0, kMaxOdds, "odds");
  return {.max_tokens = given.prompt_only       ? 0
                        : given.max_tokens == 0 ? -1
                                                : given.max_tokens,
          .stop_strings = texts_of(given.stop_strings, given.stop_count, "stop_strings"),
          .reasoning_tokens = given.limits_reasoning ? given.reasoning_tokens : -1,
          .reuse = !given.no_reuse,
          .odds = given.odds > 0 ? given.odds : -1};
}

void add_to_call(std::vector<ReplyPart>& calls, const ReplyPart& part) {
  if (!part.name.empty()) return calls.push_back(part);
  calls.back().text += part.text;
  calls.back().is_whole = part.is_whole;
}

void take(ReplyEvent event, khipu_reply& reply) {
  reply.last = std::move(event);
  for (const ReplyPart& part : reply.last.parts) {
    if (part.kind != ReplyPart::Kind::kCall) {
      (part.kind == ReplyPart::Kind::kReasoning ? reply.reasoning : reply.answer) += part.text;
    } else if (!reply.single_call || part.index == 0) {  // calls that end the reasoning are not held to a grammar
      add_to_call(reply.calls, part);
    }
  }
  if (!reply.last.odds) return;
  for (const TokenOdds::Entry& entry : reply.last.odds->best) {
    reply.likely_tokens.push_back(entry.token);
    reply.log_probabilities.push_back(entry.log_probability);
  }
}

std::optional<AnswerRule> read_rule(const khipu_request& given) {
  if (given.grammar != nullptr && given.json_schema != nullptr) fail("give a `grammar` or a `json_schema`, not both");
  if (given.grammar != nullptr) return AnswerRule{"`grammar`", given.grammar};
  if (given.json_schema != nullptr) return AnswerRule{"`json_schema`", given.json_schema, /*is_schema=*/true};
  return std::nullopt;
}

khipu_event describe(const khipu_reply& reply, bool is_news) {
  const ReplyEvent& last = reply.last;
  const ReplyCounts& counts = last.counts;
  const bool ended = last.kind == ReplyEvent::Kind::kEnd;
  return {.kind = is_news || ended ? 1 + static_cast<int>(last.kind) : KHIPU_EVENT_NONE,
          .token = is_news && last.kind == ReplyEvent::Kind::kToken ? last.token : KHIPU_NO_TOKEN,
          .text = reply.answer.c_str(),
          .text_length = reply.answer.size(),
          .reasoning = reply.reasoning.c_str(),
          .reasoning_length = reply.reasoning.size(),
          .prompt_tokens = counts.prompt_tokens,
          .reused_tokens = counts.reused_tokens,
          .computed_tokens = counts.computed_tokens,
          .generated_tokens = counts.generated_tokens,
          .miss = static_cast<khipu_miss>(counts.miss.kind),
          .changed_message = counts.miss.message.value_or(-1),
          .prompt_seconds = counts.prompt_seconds,
          .generation_seconds = counts.generation_seconds,
          .end = ended ? 1 + static_cast<int>(last.end) : KHIPU_END_NOT_YET,
          .stop_string = last.cause.c_str(),
          .likely_tokens = reply.likely_tokens.data(),
          .log_probabilities = reply.log_probabilities.data(),
          .likely_count = reply.likely_tokens.size(),
          .call_count = reply.calls.size()};
}

}  // namespace

khipu_status khipu_engine_submit(khipu_engine* engine, const khipu_request* request, khipu_reply** reply) {
  return guarded([&] {
    required(reply, "reply") = nullptr;
    const LoadedModel& model = *required(engine, "engine").loaded;
    const khipu_request given = read_struct(&required(request, "request"), "request");
    ReplyRequest inner{.owner = given.owner, .options = read_reply_options(given)};
    if (!engine->model.network().writes_text())
      fail_with(KHIPU_REFUSED, "this model is an encoder, and writes no text");
    inner.sampler = std::make_shared<Sampler>(read_sampling(model, given.sampler), model.tokenizer());
    read_prompt(model, given, inner);
    inner.grammar = engine->engine.grammar_for(inner.options, read_rule(given));
    auto made = std::make_unique<khipu_reply>();
    made->waker = std::make_shared<Waker>(given.wake, given.wake_data);
    made->single_call = given.single_call;
    inner.on_event = [waker = made->waker] { waker->wake(); };
    with_engine_statuses([&] { made->ticket = engine->engine.submit(std::move(inner)); });
    *reply = made.release();
  });
}

khipu_status khipu_reply_next(khipu_reply* reply, int32_t milliseconds, khipu_event* event) {
  return with_turn(reply, [&](khipu_reply& self) {
    self.answer.clear();
    self.reasoning.clear();
    self.likely_tokens.clear();
    self.log_probabilities.clear();
    // First, so that a faulty struct loses no event.
    write_struct(describe(self, false), event, "event");
    std::optional<ReplyEvent> next;
    if (self.last.kind != ReplyEvent::Kind::kEnd) {
      next = self.ticket->next(milliseconds < 0 ? std::chrono::days(36500) : std::chrono::milliseconds(milliseconds));
    }
    if (next) take(std::move(*next), self);
    if (self.last.end == ReplyEnd::kFailed) throw Failure(KHIPU_REFUSED, self.last.cause);
    write_struct(describe(self, next.has_value()), event, "event");
  });
}

khipu_status khipu_reply_get_call(khipu_reply* reply, size_t index, khipu_call* call) {
  return with_turn(reply, [&](const khipu_reply& self) {
    required(call, "call");
    if (index >= self.calls.size())
      fail_with(KHIPU_NOT_FOUND, "there are {} calls, so none has index {}", self.calls.size(), index);
    const ReplyPart& own = self.calls[index];
    write_struct(
        {.is_whole = own.is_whole, .name = own.name.c_str(), .id = own.id.c_str(), .arguments = own.text.c_str()}, call,
        "call");
  });
}

void khipu_reply_cancel(khipu_reply* reply) {
  if (reply != nullptr) reply->ticket->cancel();
}

void khipu_reply_free(khipu_reply* reply) {
  if (reply != nullptr) reply->waker->silence();
  khipu_reply_cancel(reply);
  delete reply;
}
