#include "grammar/constraint.h"

#include <cmath>

#include "tokenizer/tokenizer.h"

namespace khipu::grammar {

Constraint::Constraint(Grammar grammar, const Tokenizer& tokenizer)
    : automaton_(std::move(grammar)), tokenizer_(tokenizer), state_(automaton_.start()) {}

bool Constraint::allows(Token token) {
  if (tokenizer_.ends_generation(token)) {
    return automaton_.may_end(state_) || automaton_.may_end(automaton_.after_token(state_, token, ""));
  }
  return automaton_.after_token(state_, token, tokenizer_.piece(token)) != Automaton::kDead;
}

void Constraint::mask(std::span<float> logits) {
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (token >= tokenizer_.size() || !allows(token)) logits[token] = -INFINITY;
  }
}

void Constraint::accept(Token token) {
  state_ = automaton_.trim(automaton_.after_token(state_, token, tokenizer_.piece(token)));
}

}  // namespace khipu::grammar
