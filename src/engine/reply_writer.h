// One reply, from rows of logits to its text.
#pragma once

#include <deque>

#include "engine/reply.h"
#include "engine/reply_grammar.h"
#include "engine/reply_stream.h"

namespace khipu {

class Tokenizer;

// Those that the options ask for, of the token that this thread has just sampled.
std::optional<TokenOdds> odds_for(const ReplyOptions& options, std::span<const float> logits, Token token);

// What it is given must outlive it.
class ReplyWriter {
 public:
  // `starts_text`: the reply does not continue its prompt, so it has no space before its first word.
  ReplyWriter(const ReplyRequest& request, const Tokenizer& tokenizer, const ReplyGrammars& grammars, bool starts_text);

  // Sets the event's token, odds and parts. Gives the reason if the text ends there. `seconds` count from the first
  // token. Throws if no token can be chosen.
  std::optional<ReplyEnd> write(std::span<const float> logits, std::span<const Token> history, double seconds,
                                ReplyEvent& event);
  // The same for the event's token, which was chosen elsewhere. It leaves the odds.
  std::optional<ReplyEnd> add(double seconds, ReplyEvent& event);
  // Sets the parts that were held back, and the stop string.
  void finish(ReplyEvent& event);

  int reasoning_tokens() const { return reasoning_tokens_; }

 private:
  Token choose(std::span<const float> logits, std::span<const Token> history);
  std::optional<Token> take_forced();
  Token draw(std::span<const float> logits, std::span<const Token> history);
  std::string text_of(Token token);
  void show_held(ReplyEvent& event);
  void show(std::vector<ReplyPart> parts, ReplyEvent& event);
  bool cut_at_line(std::string& text, double seconds);

  const ReplyRequest& request_;
  const Tokenizer& tokenizer_;
  bool starts_text_;
  ReplyStream characters_{{}};
  ReplyParser parser_;
  ReplyStream answer_;
  const ReplyGrammars& grammars_;
  std::optional<grammar::Constraint> constraint_;  // from the first token on: a request that waits has none
  int reasoning_tokens_ = 0;
  std::deque<Token> forced_;
  int indentation_ = -1;  // of the present line so far; negative past its blanks, and in the first line
};

}  // namespace khipu
