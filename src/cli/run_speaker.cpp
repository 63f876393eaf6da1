#include "cli/run_speaker.h"

#include <fmt/format.h>

#include "base/log.h"
#include "cli/interrupt.h"

namespace khipu {
namespace {

std::string rate(int tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? fmt::format(", {:.1f} t/s", tokens / seconds) : "";
}

std::string summary(const Reply& reply) {
  const char* ending = reply.end == Reply::End::kCancelled    ? " | stopped"
                       : reply.end == Reply::End::kTokenLimit ? " | cut at -n"
                                                              : "";
  return fmt::format("[prompt: {} tokens read, {} reused{} | reply: {} tokens{}{}]", reply.computed_tokens,
                     reply.reused_tokens, rate(reply.computed_tokens, reply.prompt_seconds), reply.generated_tokens,
                     rate(reply.generated_tokens - 1, reply.generation_seconds), ending);
}

}  // namespace

Speaker::Speaker(Generator& generator, Sampler& sampler, ReplyOptions options, const Terminal& terminal)
    : generator_(generator), sampler_(sampler), options_(std::move(options)), terminal_(terminal) {
  options_.cancelled = interrupt_pending;
}

Reply Speaker::reply_to(std::span<const Token> prompt, std::string_view opening) {
  log_debug("prompt tokens: [{}]", fmt::join(prompt, ", "));
  options_.on_text = [&](std::string_view text) {
    terminal_.write(std::exchange(opening, {}));
    terminal_.write(text);
  };
  Reply reply = generator_.generate(prompt, sampler_, options_);
  options_.on_text("\n");
  interrupted_ = take_interrupt();
  if (reply.end == Reply::End::kContextFull) log_warning("the reply was cut because the context is full: raise -c");
  terminal_.note(summary(reply));
  return reply;
}

}  // namespace khipu
