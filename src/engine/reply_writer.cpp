#include "engine/reply_writer.h"

#include <utility>

#include "engine/sampler.h"
#include "grammar/constraint.h"
#include "tokenizer/tokenizer.h"

namespace khipu {

ReplyWriter::ReplyWriter(const ReplyRequest& request, const Tokenizer& tokenizer, bool starts_text)
    : request_(request),
      tokenizer_(tokenizer),
      starts_text_(starts_text),
      parser_(request.options.format, request.options.phase),
      answer_(request.options.stop_strings) {
  if (request.constraint) request.constraint->restart();
}

// Reasoning is free, and so is the token that opens it.
bool ReplyWriter::is_unconstrained(Token token) const {
  if (!request_.constraint || parser_.phase() == ReplyPhase::kReasoning) return true;
  if (parser_.phase() == ReplyPhase::kAnswer || tokenizer_.type(token) == TokenType::kNormal) {
    return parser_.phase() == ReplyPhase::kOpening && opened_;
  }
  return opened_ || parser_.format().reasoning_open.starts_with(tokenizer_.piece(token, /*special=*/true));
}

// As in llama.cpp, a token is drawn freely first. That is mostly allowed, and spares a pass over the vocabulary.
Token ReplyWriter::choose(std::span<const float> logits, std::span<const Token> history) {
  const int budget = request_.options.reasoning_tokens;
  if (parser_.phase() == ReplyPhase::kReasoning && reasoning_tokens_++ == budget) {
    const std::vector<Token> close = tokenizer_.encode(parser_.format().reasoning_close, {.parse_special = true});
    forced_.assign(close.begin(), close.end());
  }
  if (!forced_.empty()) {
    const Token token = forced_.front();
    forced_.pop_front();
    return token;
  }
  std::optional<Token> token = request_.sampler->sample(logits, history);
  if (token && is_unconstrained(*token)) {
    opened_ = true;
    return *token;
  }
  if (token && !request_.constraint->allows(*token)) {
    std::vector<float> masked(logits.begin(), logits.end());
    request_.constraint->mask(masked);
    token = request_.sampler->sample(masked, history);
  }
  if (!token)
    fail("no token can be chosen: the biases or the grammar ban them all, or the model's weights are damaged");
  if (!tokenizer_.ends_generation(*token)) request_.constraint->accept(*token);
  return *token;
}

std::string ReplyWriter::text_of(Token token) {
  if (std::exchange(starts_text_, false)) return tokenizer_.detokenize({&token, 1});
  const std::string_view spelling = tokenizer_.piece(token, /*special=*/true);
  const bool is_marker = parser_.phase() != ReplyPhase::kAnswer && parser_.format().uses(spelling);
  return std::string(is_marker ? spelling : tokenizer_.piece(token));
}

bool ReplyWriter::cut_at_line(std::string& text, double seconds) {
  const ReplyOptions& options = request_.options;
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\n') {
      indentation_ = 0;
    } else if (indentation_ >= 0 && (text[index] == ' ' || text[index] == '\t')) {
      ++indentation_;
    } else if (const int blanks = std::exchange(indentation_, -1); blanks >= 0 && blanks < options.least_indentation) {
      text.resize(index);
      return true;
    }
  }
  return options.max_seconds > 0 && seconds > options.max_seconds && text.find('\n') != std::string::npos;
}

void ReplyWriter::show(std::vector<ReplyPart> parts, ReplyEvent& event) {
  for (ReplyPart& part : parts) {
    if (part.kind == ReplyPart::Kind::kAnswer) part.text = answer_.push(part.text);
    if (!part.text.empty()) event.parts.push_back(std::move(part));
  }
}

std::optional<ReplyEnd> ReplyWriter::write(std::span<const float> logits, std::span<const Token> history,
                                           double seconds, ReplyEvent& event) {
  const ReplyOptions& options = request_.options;
  logits = logits.first(std::min<size_t>(logits.size(), tokenizer_.size()));
  const Token token = event.token = choose(logits, history);
  if (options.odds >= 0) {
    event.odds = options.odds_after_sampling ? sampled_odds(Sampler::last_candidates(), token, options.odds)
                                             : model_odds(logits, token, options.odds);
  }
  if (tokenizer_.ends_generation(token)) return ReplyEnd::kEndToken;
  std::string text = characters_.push(text_of(token));
  const bool cut = cut_at_line(text, seconds);
  show(parser_.push(text), event);
  if (answer_.stopped_by()) return ReplyEnd::kStopString;
  return cut ? std::optional(ReplyEnd::kTokenLimit) : std::nullopt;
}

void ReplyWriter::finish(ReplyEvent& event) {
  show(parser_.push(characters_.finish()), event);
  show(parser_.finish(), event);
  if (std::string rest = answer_.finish(); !rest.empty())
    event.parts.push_back({ReplyPart::Kind::kAnswer, std::move(rest)});
  if (const auto& stop = answer_.stopped_by()) event.cause = *stop;
}

}  // namespace khipu
