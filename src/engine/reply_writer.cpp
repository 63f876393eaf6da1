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
      answer_(request.options.stop_strings),
      opening_(request.options.answer_opening) {
  if (request.constraint) request.constraint->restart();
}

// Also if it opens the reasoning.
bool ReplyWriter::is_reasoning(Token token) const {
  if (parser_.phase() != ReplyPhase::kOpening) return parser_.phase() == ReplyPhase::kReasoning;
  // With channels, the opening is a header, and takes the place of reasoning.
  if (parser_.format().has_channels && !opening_.empty()) return false;
  return opened_ || (tokenizer_.type(token) != TokenType::kNormal &&
                     parser_.format().reasoning_open.starts_with(tokenizer_.piece(token, /*special=*/true)));
}

// The first of the tokens that are still to be forced, after those of `text` have joined them.
Token ReplyWriter::take_forced(std::string_view text) {
  if (!text.empty()) std::ranges::copy(tokenizer_.encode(text, {.parse_special = true}), std::back_inserter(forced_));
  if (forced_.empty()) fail("the vocabulary cannot spell \"{}\"", text);
  const Token token = forced_.front();
  forced_.pop_front();
  return token;
}

// The model's own tokens stand for as long as they spell the opening.
Token ReplyWriter::follow_opening(Token drawn) {
  const std::string_view piece = tokenizer_.piece(drawn, /*special=*/true);
  if (piece.empty() || !(opening_.starts_with(piece) || piece.starts_with(opening_))) {
    return take_forced(std::exchange(opening_, {}));
  }
  opening_.remove_prefix(std::min(piece.size(), opening_.size()));
  return drawn;
}

// As in llama.cpp, a token is drawn freely first. That is mostly allowed, and spares a pass over the vocabulary.
Token ReplyWriter::choose(std::span<const float> logits, std::span<const Token> history) {
  if (parser_.phase() == ReplyPhase::kReasoning && reasoning_tokens_++ == request_.options.reasoning_tokens) {
    return take_forced(parser_.format().reasoning_close);
  }
  if (!forced_.empty()) return take_forced({});
  std::optional<Token> token = request_.sampler->sample(logits, history);
  if (token && is_reasoning(*token)) {
    opened_ = true;
    return *token;
  }
  if (token && !opening_.empty()) return follow_opening(*token);
  grammar::Constraint* constraint = request_.constraint.get();
  if (token && constraint != nullptr && !constraint->allows(*token)) {
    std::vector<float> masked(logits.begin(), logits.end());
    constraint->mask(masked);
    token = request_.sampler->sample(masked, history);
  }
  if (!token)
    fail("no token can be chosen: the biases or the grammar ban them all, or the model's weights are damaged");
  if (constraint != nullptr && !tokenizer_.ends_generation(*token)) constraint->accept(*token);
  return *token;
}

std::string ReplyWriter::text_of(Token token) {
  if (std::exchange(starts_text_, false)) return tokenizer_.detokenize({&token, 1});
  const std::string_view spelling = tokenizer_.piece(token, /*special=*/true);
  const ReplyFormat& format = parser_.format();
  const bool may_have_markers = parser_.phase() != ReplyPhase::kAnswer || format.has_channels || format.calls;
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
