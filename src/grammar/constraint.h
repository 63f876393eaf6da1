// Keeps a reply inside a grammar, token by token.
#pragma once

#include <mutex>
#include <optional>

#include "grammar/token_index.h"

namespace khipu::grammar {

// Threads share it. The tokenizer must outlive it.
class Vocabulary {
 public:
  explicit Vocabulary(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  const Tokenizer& tokenizer() const { return tokenizer_; }
  // It is made when a mask first needs it.
  const TokenIndex& index() const;

 private:
  const Tokenizer& tokenizer_;
  mutable std::once_flag indexed_;
  mutable std::optional<TokenIndex> index_;
};

// A token that ends a reply is allowed only where the text is complete. Other control tokens spell a byte that is no
// part of UTF-8, so they are allowed only where the grammar names them or takes any byte.
class Constraint {
 public:
  // The `markers` are control tokens that do spell their text, in order. The vocabulary must outlive it.
  Constraint(std::shared_ptr<const Grammar> grammar, const Vocabulary& vocabulary, std::vector<Token> markers = {});

  bool allows(Token token);
  // Sets the logits of the other tokens to minus infinity.
  void mask(std::span<float> logits);
  // For an allowed token that does not end the reply.
  void accept(Token token);

 private:
  using State = Automaton::State;

  std::string_view spelling(Token token) const;
  std::optional<size_t> plain_characters_left(State from);
  TokenSet find_allowed(State state);

  Automaton automaton_;
  const Vocabulary& vocabulary_;
  std::vector<Token> markers_;
  State state_;
  // Until the automaton is trimmed.
  std::unordered_map<State, std::vector<State>> after_plain_;
  std::unordered_map<State, TokenSet> masks_;
};

}  // namespace khipu::grammar
