// An engine's handle, and those of its replies.
#include "engine/engine.h"

#include "api/context.h"
#include "chat/chat_prompt.h"
#include "engine/sampler.h"

using namespace khipu;
using namespace khipu::api;

struct khipu_engine {
  khipu_engine(std::shared_ptr<const LoadedModel> source, const EngineOptions& options)
      : loaded(std::move(source)),
        model(loaded->described().file(), options.model),
        engine(model, loaded->tokenizer(), options) {}

  std::shared_ptr<const LoadedModel> loaded;
  Model model;
  Engine engine;
};

struct khipu_reply {
  static constexpr const char* kName = "reply";

  std::shared_ptr<Ticket> ticket;
  ReplyEvent last;
  std::string answer, reasoning;  // of the last event
  std::atomic<bool> busy = false;
};

namespace {

static_assert(KHIPU_MISS_GAP == static_cast<int>(Miss::Kind::kGap) &&
              KHIPU_END_CANCELLED == 1 + static_cast<int>(ReplyEnd::kCancelled));

EngineOptions read_engine_options(const LoadedModel& model, const khipu_engine_options* options) {
  const khipu_engine_options given = read_struct(options, "options");
  check_range(given.max_running, 0, Engine::kMaxRunning, "max_running");
  ContextSettings settings = read_settings(model, given.context);
  EngineOptions chosen{.model = std::move(settings.model),
                       .context = std::move(settings.context),
                       .memory = {.limit = given.memory_limit},
                       .disk_bytes = given.disk_bytes};
  chosen.context.memory = {};
  if (given.max_running > 0) chosen.max_running = given.max_running;
  if (given.cache_folder != nullptr) chosen.disk_folder = std::filesystem::absolute(given.cache_folder) / "prompts";
  return chosen;
}

void read_prompt(const LoadedModel& model, const khipu_request& given, ReplyRequest& request) {
  if (given.chat == nullptr) {
    const std::span<const Token> tokens = array_of(given.tokens, given.token_count, "tokens");
    check_tokens(tokens, model.tokenizer());
    request.prompt = plain_prompt({tokens.begin(), tokens.end()}, model.tokenizer());
    return;
  }
  if (given.token_count > 0) fail("a request has a `chat` or `tokens`, not both");
  with_chat(model, given.chat, [&](const ChatTemplate& chat_template, const ChatRequest& messages) {
    PreparedChat chat = prepare_chat(chat_template, messages, model.tokenizer());
    request.prompt = std::move(chat.prompt);
    request.options.format = chat_template.reply_format();
    request.options.format.may_reason = chat.may_reason;
    request.options.phase = chat.phase;
  });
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
          .stop_string = last.cause.c_str()};
}

}  // namespace

khipu_status khipu_engine_create(const khipu_model* model, const khipu_engine_options* options, khipu_engine** engine) {
  return guarded([&] {
    required(engine, "engine") = nullptr;
    const EngineOptions chosen = read_engine_options(loaded(model), options);
    *engine = new khipu_engine(model->loaded, chosen);
  });
}

void khipu_engine_free(khipu_engine* engine) { delete engine; }

khipu_status khipu_engine_submit(khipu_engine* engine, const khipu_request* request, khipu_reply** reply) {
  return guarded([&] {
    required(reply, "reply") = nullptr;
    const LoadedModel& model = *required(engine, "engine").loaded;
    const khipu_request given = read_struct(&required(request, "request"), "request");
    check_range(given.max_tokens, 0, INT32_MAX, "max_tokens");
    if (!engine->model.network().writes_text())
      fail_with(KHIPU_REFUSED, "this model is an encoder, and writes no text");
    ReplyRequest inner{.owner = given.owner};
    inner.options.max_tokens = given.prompt_only ? 0 : given.max_tokens == 0 ? -1 : given.max_tokens;
    inner.options.stop_strings = texts_of(given.stop_strings, given.stop_count, "stop_strings");
    inner.options.reuse = !given.no_reuse;
    inner.sampler = std::make_shared<Sampler>(read_sampling(model, given.sampler), model.tokenizer());
    read_prompt(model, given, inner);
    inner.grammar = engine->engine.grammar_for(inner.options, read_rule(given));
    auto made = std::make_unique<khipu_reply>();
    try {
      made->ticket = engine->engine.submit(std::move(inner));
    } catch (const PromptTooLong& error) {
      throw Failure(KHIPU_CONTEXT_FULL, error.what());
    } catch (const QueueFull& error) {
      throw Failure(KHIPU_BUSY, error.what());
    }
    *reply = made.release();
  });
}

khipu_status khipu_reply_next(khipu_reply* reply, int32_t milliseconds, khipu_event* event) {
  return with_turn(reply, [&](khipu_reply& self) {
    self.answer.clear();
    self.reasoning.clear();
    // First, so that a faulty struct loses no event.
    write_struct(describe(self, false), event, "event");
    std::optional<ReplyEvent> next;
    if (self.last.kind != ReplyEvent::Kind::kEnd) {
      next = self.ticket->next(milliseconds < 0 ? std::chrono::days(36500) : std::chrono::milliseconds(milliseconds));
    }
    if (next) {
      self.last = std::move(*next);
      for (const ReplyPart& part : self.last.parts) {
        (part.kind == ReplyPart::Kind::kReasoning ? self.reasoning : self.answer) += part.text;
      }
    }
    if (self.last.end == ReplyEnd::kFailed) throw Failure(KHIPU_REFUSED, self.last.cause);
    write_struct(describe(self, next.has_value()), event, "event");
  });
}

void khipu_reply_cancel(khipu_reply* reply) {
  if (reply != nullptr) reply->ticket->cancel();
}

void khipu_reply_free(khipu_reply* reply) {
  khipu_reply_cancel(reply);
  delete reply;
}
