#include "cli/run_speaker.h"

#include <fmt/format.h>

#include "base/log.h"
#include "cli/interrupt.h"

namespace khipu {
namespace {

constexpr std::chrono::milliseconds kInterruptDelay{20};

std::string rate(int tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? fmt::format(", {:.1f} t/s", tokens / seconds) : "";
}

std::string summary(const ReplyCounts& reply, ReplyEnd end) {
  const char* ending = end == ReplyEnd::kCancelled ? " | stopped" : end == ReplyEnd::kTokenLimit ? " | cut at -n" : "";
  const std::string drafts = reply.drafted_tokens > 0
                                 ? fmt::format(" | drafts: {} of {} right", reply.accepted_drafts, reply.drafted_tokens)
                                 : "";
  return fmt::format("[prompt: {} tokens read, {} reused{} | reply: {} tokens{}{}{}]", reply.computed_tokens,
                     reply.reused_tokens, rate(reply.computed_tokens, reply.prompt_seconds), reply.generated_tokens,
                     rate(reply.generated_tokens - 1, reply.generation_seconds), drafts, ending);
}

}  // namespace

Speaker::Speaker(Engine& engine, ReplyRequest request, Terminal& terminal)
    : engine_(engine), request_(std::move(request)), terminal_(terminal) {}

std::optional<std::string> Speaker::reply_to(Prompt prompt, std::string_view opening) {
  log_debug("prompt tokens: [{}]", fmt::join(prompt.tokens, ", "));
  request_.prompt = std::move(prompt);
  const std::shared_ptr<Ticket> ticket = engine_.submit(request_);
  std::string text;
  size_t shown = 0;
  const auto show_news = [&] {
    terminal_.write(std::exchange(opening, {}));
    terminal_.write(std::string_view(text).substr(std::exchange(shown, text.size())));
  };
  bool is_drawn = false;  // the text then waits until the drawing is over
  ReplyEvent last;
  while (last.kind != ReplyEvent::Kind::kEnd) {
    if (interrupt_pending()) ticket->cancel();
    std::optional<ReplyEvent> event = ticket->next(kInterruptDelay);
    if (!event) continue;
    last = std::move(*event);
    for (const ReplyPart& part : last.parts) text += part.text;
    if (!last.canvas.empty()) {
      is_drawn = true;
      terminal_.draw(std::string(opening) + last.canvas);
    }
    if (!is_drawn && !last.parts.empty()) show_news();
  }
  terminal_.end_drawing();
  if (last.end == ReplyEnd::kFailed) throw Error(last.cause);
  show_news();
  terminal_.write("\n");
  interrupted_ = take_interrupt();
  if (last.end == ReplyEnd::kContextFull) {
    const bool at_limit = last.counts.prompt_tokens + last.counts.generated_tokens >= engine_.context_length();
    log_warning("the reply was cut because the {}",
                at_limit ? "context is full: raise -c" : "memory is full: raise --memory");
  }
  terminal_.note(summary(last.counts, last.end));
  if (last.end == ReplyEnd::kCancelled && last.counts.generated_tokens == 0) return std::nullopt;
  return text;
}

}  // namespace khipu
