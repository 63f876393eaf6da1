// One grammar for a whole reply: its reasoning, its calls and its answer.
#pragma once

#include <list>
#include <mutex>

#include "chat/reply_parser.h"
#include "grammar/constraint.h"

namespace khipu {

// What a caller wants an answer to fit.
struct AnswerRule {
  std::string name;  // starts its errors and warnings
  std::string text;
  bool is_schema = false;  // otherwise GBNF
};

struct ReplyGrammar {
  std::shared_ptr<const grammar::Grammar> grammar;
  std::vector<Token> markers;         // the control tokens that are part of the format
  std::vector<std::string> warnings;  // what is asked for and not enforced
};

// Keeps the ones that were used last. Any thread may call it. The tokenizer must outlive it.
class ReplyGrammars {
 public:
  // The very last one is kept even if it has more than `bytes`.
  ReplyGrammars(const Tokenizer& tokenizer, size_t bytes) : vocabulary_(tokenizer), limit_(bytes) {}

  // Null if the reply is free. Warnings are logged when the grammar is compiled.
  std::shared_ptr<const ReplyGrammar> find(const ReplyFormat& format, ReplyPhase phase,
                                           const std::optional<AnswerRule>& rule);
  grammar::Constraint follow(const ReplyGrammar& compiled) const {
    return {compiled.grammar, vocabulary_, compiled.markers};
  }

 private:
  struct Kept {
    std::string key;
    std::shared_ptr<const ReplyGrammar> compiled;
    size_t bytes = 0;
  };

  grammar::Vocabulary vocabulary_;
  const size_t limit_;
  std::mutex mutex_;
  std::list<Kept> kept_;  // the latest first
};

// A tool's schema is never an Error, but the rule can be.
ReplyGrammar compile_reply(const ReplyFormat& format, ReplyPhase phase, const std::optional<AnswerRule>& rule,
                           const Tokenizer& tokenizer);

}  // namespace khipu
