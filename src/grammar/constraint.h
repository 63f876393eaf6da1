// Keeps a reply inside a grammar, token by token.
#pragma once

#include "grammar/automaton.h"

namespace khipu {
class Tokenizer;
}

namespace khipu::grammar {

// A token that ends a reply is allowed only where the text is complete. Other control tokens spell nothing, so they
// are allowed only where the grammar names them. The tokenizer must outlive it.
class Constraint {
 public:
  Constraint(Grammar grammar, const Tokenizer& tokenizer);

  void restart() { state_ = automaton_.start(); }
  bool allows(Token token);
  // Sets the logits of the other tokens to minus infinity.
  void mask(std::span<float> logits);
  // For an allowed token that does not end the reply.
  void accept(Token token);

 private:
  Automaton automaton_;
  const Tokenizer& tokenizer_;
  Automaton::State state_;
};

}  // namespace khipu::grammar
