#include "engine/reply_writer.h"

#include <utility>

#include "engine/sampler.h"
#include "tokenizer/tokenizer.h"

namespace khipu {

std::optional<TokenOdds> odds_for(const ReplyOptions& options, std::span<const float> logits, Token token) {
  if (options.odds < 0) return std::nullopt;
  return options.odds_after_sampling ? sampled_odds(Sampler::last_candidates(), token, options.odds)
                                     : model_odds(logits, token, options.odds);
}

ReplyWriter::ReplyWriter(const ReplyRequest& request, const Tokenizer& tokenizer, const ReplyGrammars& grammars,
                         bool starts_text)
    : request_(request),
      tokenizer_(tokenizer),
      starts_text_(starts_text),
      parser_(request.options.format, request.options.phase),
      answer_(request.options.stop_strings),
      grammars_(grammars) {}

// Reasoning that is over its budget is closed for the model.
std::optional<Token> ReplyWriter::take_forced() {
  const int budget = request_.options.reasoning_tokens;
  if (parser_.phase() == ReplyPhase::kReasoning && reasoning_tokens_++ >= budget && budget >= 0 && forced_.empty()) {
    const ReplyFormat& format = parser_.format();
    // A model that may call a tool is left one chance to choose its next channel.
    const bool may_choose = format.calls && (reasoning_tokens_ == budget + 1 || !format.has_channels);
    const std::string close = format.reasoning_close + (may_choose ? "" : format.answer_open);
    std::ranges::copy(tokenizer_.encode(close, {.parse_special = true}), std::back_inserter(forced_));
  }
  if (!forced_.empty() && constraint_ && !constraint_->allows(forced_.front())) forced_.clear();
  if (forced_.empty()) return std::nullopt;
  const Token token = forced_.front();
  forced_.pop_front();
  return token;
}

// As in llama.cpp, a token is drawn freely first. That is mostly allowed, and spares the mask.
Token ReplyWriter::draw(std::span<const float> logits, std::span<const Token> history) {
  std::optional<Token> token = request_.sampler->sample(logits, history);
  if (token && constraint_ && !constraint_->allows(*token)) {
    std::vector<float> masked(logits.begin(), logits.end());
    constraint_->mask(masked);
    token = request_.sampler->sample(masked, history);
  }
  if (!token)
    fail("no token can be chosen: the biases or the grammar ban them all, or the model's weights are damaged");
  return *token;
}

Token ReplyWriter::choose(std::span<const float> logits, std::span<const Token> history) {
  if (request_.grammar && !constraint_) constraint_.emplace(grammars_.follow(*request_.grammar));
  const std::optional<Token> forced = take_forced();
  const Token token = forced ? *forced : draw(logits, history);
  if (constraint_ && !tokenizer_.ends_generation(token)) constraint_->accept(token);
  return token;
}

std::string ReplyWriter::text_of(Token token) {
  if (std::exchange(starts_text_, false)) return tokenizer_.detokenize({&token, 1});
  const std::string_view spelling = tokenizer_.piece(token, /*special=*/true);
  const ReplyFormat& format = parser_.format();
  const bool may_have_markers = parser_.phase() != ReplyPhase::kAnswer || format.has_channels || constraint_;
  return std::string(may_have_markers && format.uses(spelling) ? spelling : tokenizer_.piece(token));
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

// What might have become a stop string.
void ReplyWriter::show_held(ReplyEvent& event) {
  if (std::string held = answer_.finish(); !held.empty())
    event.parts.push_back({ReplyPart::Kind::kAnswer, std::move(held)});
}

void ReplyWriter::show(std::vector<ReplyPart> parts, ReplyEvent& event) {
  for (ReplyPart& part : parts) {
    if (answer_.stopped_by()) return;
    if (part.kind == ReplyPart::Kind::kAnswer) {
      part.text = answer_.push(part.text);
    } else {
      show_held(event);
    }
    if (!part.text.empty()) event.parts.push_back(std::move(part));
  }
}

std::optional<ReplyEnd> ReplyWriter::write(std::span<const float> logits, std::span<const Token> history,
                                           double seconds, ReplyEvent& event) {
  const ReplyOptions& options = request_.options;
  logits = logits.first(std::min<size_t>(logits.size(), tokenizer_.size()));
  const Token token = event.token = choose(logits, history);
  event.odds = odds_for(options, logits, token);
  return add(seconds, event);
}

std::optional<ReplyEnd> ReplyWriter::add(double seconds, ReplyEvent& event) {
  if (tokenizer_.ends_generation(event.token)) return ReplyEnd::kEndToken;
  std::string text = characters_.push(text_of(event.token));
  const bool cut = cut_at_line(text, seconds);
  show(parser_.push(text), event);
  if (answer_.stopped_by()) return ReplyEnd::kStopString;
  return cut ? std::optional(ReplyEnd::kTokenLimit) : std::nullopt;
}

void ReplyWriter::finish(ReplyEvent& event) {
  show(parser_.push(characters_.finish()), event);
  show(parser_.finish(), event);
  show_held(event);
  if (const auto& stop = answer_.stopped_by()) event.cause = *stop;
}

}  // namespace khipu
