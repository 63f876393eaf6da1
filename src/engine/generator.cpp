#include "engine/generator.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "engine/reply_stream.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

// More than a template puts before a reply.
constexpr int kUnsettledTokens = 16;

// As in llama.cpp, a token is drawn freely first. That is mostly allowed, and spares a pass over the vocabulary.
std::optional<Token> choose(Sampler& sampler, grammar::Constraint* constraint, std::span<const float> logits,
                            std::span<const Token> history) {
  const std::optional<Token> token = sampler.sample(logits, history);
  if (constraint == nullptr || !token || constraint->allows(*token)) return token;
  std::vector<float> masked(logits.begin(), logits.end());
  constraint->mask(masked);
  return sampler.sample(masked, history);
}

}  // namespace

Generator::Generator(Context& context, const Tokenizer& tokenizer, std::optional<Token> start_token)
    : context_(context), tokenizer_(tokenizer), start_token_(start_token), sequence_(context.new_sequence()) {}

// The last token is always computed, for its logits.
int Generator::keep_common_prefix(std::span<const Token> prompt) {
  const auto& held = sequence_.tokens();
  const auto difference = std::mismatch(prompt.begin(), prompt.end() - 1, held.begin(), held.end()).first;
  return sequence_.rewind(static_cast<int>(difference - prompt.begin()));
}

// A chat template may write the end of this prompt, and the reply, differently in the next one.
bool Generator::read_to_mark(std::span<const Token> prompt, const CancelCheck& cancelled) {
  const int body = static_cast<int>(prompt.size()) - kUnsettledTokens;
  if (!context_.memory().layout().forgets() || body <= sequence_.length()) return true;
  const Feed feed{&sequence_, prompt.first(body).subspan(sequence_.length()), Feed::Logits::kNone};
  const bool finished = context_.decode({&feed, 1}, {}, cancelled);
  sequence_.mark();
  return finished;
}

// Each of an encoder's rows depends on the whole prompt, so it is reused whole or not at all.
bool Generator::encode(std::span<const Token> prompt, const CancelCheck& cancelled, Reply& reply) {
  if (std::ranges::equal(prompt, encoded_)) {
    reply.reused_tokens = static_cast<int>(prompt.size());
    sequence_.rewind(0);
    return true;
  }
  const Feed feed{&sequence_, prompt, Feed::Logits::kNone};
  if (!context_.encode({&feed, 1}, {}, cancelled)) return false;
  encoded_.assign(prompt.begin(), prompt.end());
  reply.computed_tokens = static_cast<int>(prompt.size());
  return true;
}

Reply Generator::generate(std::span<const Token> prompt, Sampler& sampler, const ReplyOptions& options) {
  using Clock = std::chrono::steady_clock;
  const auto capacity = static_cast<size_t>(context_.options().context_length);
  if (prompt.empty()) fail("the prompt is empty");
  if (prompt.size() > capacity) {
    fail("the prompt ({} tokens) exceeds the available context size ({} tokens)", prompt.size(), capacity);
  }
  Reply reply{.reused_tokens = start_token_ ? 0 : keep_common_prefix(prompt)};
  std::vector<Token> tokens = start_token_ ? std::vector{*start_token_} : std::vector(prompt.begin(), prompt.end());
  if (options.constraint != nullptr) options.constraint->restart();
  ReplyStream stream(options.stop_strings);
  const auto show = [&](const std::string& text) {
    reply.text += text;
    if (!text.empty() && options.on_text) options.on_text(text);
  };

  const auto step = [&]() -> std::optional<Reply::End> {
    const Feed feed{&sequence_, std::span(tokens).subspan(sequence_.length()),
                    options.max_tokens == 0 ? Feed::Logits::kNone : Feed::Logits::kLast};
    std::optional<Token> token;
    const auto sample = [&](const LogitsRow& row) { token = choose(sampler, options.constraint, row.values, tokens); };
    if (!context_.decode({&feed, 1}, sample, options.cancelled)) return Reply::End::kCancelled;
    if (options.max_tokens == 0) return Reply::End::kTokenLimit;
    if (!token) {
      fail("no token can be chosen: the biases or the grammar ban them all, or the model's weights are damaged");
    }
    ++reply.generated_tokens;
    if (tokenizer_.ends_generation(*token)) return Reply::End::kEndToken;
    tokens.push_back(*token);
    if (options.constraint != nullptr) options.constraint->accept(*token);
    const bool starts_text = start_token_ && reply.generated_tokens == 1;  // so without a space before it
    show(starts_text ? stream.push(tokenizer_.detokenize({&*token, 1})) : stream.push(tokenizer_.piece(*token)));
    if (stream.stopped_by()) return Reply::End::kStopString;
    if (reply.generated_tokens == options.max_tokens) return Reply::End::kTokenLimit;
    if (tokens.size() > capacity) return Reply::End::kContextFull;
    return std::nullopt;
  };

  const Clock::time_point start = Clock::now();
  const auto seconds = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  const bool ready = start_token_ ? encode(prompt, options.cancelled, reply) : read_to_mark(prompt, options.cancelled);
  std::optional<Reply::End> end = ready ? step() : Reply::End::kCancelled;
  reply.prompt_seconds = seconds();
  if (!start_token_) reply.computed_tokens = sequence_.length() - reply.reused_tokens;
  while (!end) end = step();
  reply.generation_seconds = seconds() - reply.prompt_seconds;
  reply.end = *end;
  show(stream.finish());
  return reply;
}

}  // namespace khipu
