#include "chat/chat_prompt.h"

#include "base/bytes.h"

namespace khipu {
namespace {

ReplyPhase first_phase(const ReplyFormat& format, const ChatRequest& request, const jinja::Text& text) {
  if (request.continue_last && request.messages.back().field("content").truthy()) return ReplyPhase::kAnswer;
  const bool continues_reasoning = request.continue_last && request.messages.back().field("reasoning_content").truthy();
  const bool is_open = continues_reasoning || ReplyFormat::ends_prompt(format.reasoning_open, text);
  return is_open ? ReplyPhase::kReasoning : ReplyPhase::kOpening;
}

bool may_reason(const ReplyFormat& format, const ChatRequest& request, const jinja::Text& text) {
  const jinja::Value wish = jinja::Value(request.variables).field("enable_thinking");
  // Where the answer has a marker of its own, the one that closes reasoning may be what opens every reply.
  const bool is_closed = format.answer_open.empty() && ReplyFormat::ends_prompt(format.reasoning_close, text);
  return (wish.is_absent() || wish.truthy()) && !is_closed;
}

// The message with which the rest starts once at least `tokens` have gone from `first` on, or else the last turn's.
size_t turn_after(const jinja::List& messages, const Prompt& prompt, size_t first, int tokens) {
  const int start = first == 0 ? prompt.opening : prompt.message_ends[first - 1];
  size_t turn = first;
  for (size_t index = first + 1; index < messages.size(); ++index) {
    if (!has_role(messages[index], "user")) continue;
    turn = index;
    if (prompt.message_ends[index - 1] - start >= tokens) break;
  }
  return turn;
}

}  // namespace

PreparedChat prepare_chat(const ChatTemplate& chat_template, ChatRequest request, const Tokenizer& tokenizer,
                          std::optional<Trimming> trimming) {
  jinja::List& messages = request.messages;
  size_t first = 0;
  while (first < messages.size() && has_role(messages[first], "system")) ++first;
  PreparedChat chat;
  for (int whole_size = 0;;) {
    const jinja::Text text = chat_template.render(request);
    chat.prompt = chat_prompt(text, messages.size(), tokenizer);
    chat.phase = first_phase(chat_template.reply_format(), request, text);
    chat.may_reason = may_reason(chat_template.reply_format(), request, text);
    const int size = static_cast<int>(chat.prompt.tokens.size());
    whole_size = std::max(whole_size, size);
    chat.dropped_tokens = whole_size - size;
    if (!trimming || size <= trimming->tokens) break;
    const size_t rest = turn_after(messages, chat.prompt, first, round_up(size - trimming->tokens, trimming->stride));
    if (rest == first) break;
    messages.erase(messages.begin() + first, messages.begin() + rest);
    chat.dropped_messages += static_cast<int>(rest - first);
  }
  // So that messages keep the numbers that the caller knows.
  std::vector<int>& ends = chat.prompt.message_ends;
  ends.insert(ends.begin() + first, chat.dropped_messages, first == 0 ? 0 : ends[first - 1]);
  return chat;
}

}  // namespace khipu
