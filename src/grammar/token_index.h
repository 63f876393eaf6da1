// A vocabulary, arranged for finding all the tokens that an automaton takes.
#pragma once

#include <cstdint>
#include <vector>

#include "grammar/automaton.h"

namespace khipu {
class Tokenizer;
}

namespace khipu::grammar {

class TokenSet {
 public:
  explicit TokenSet(int tokens) : words_((tokens + 63) / 64) {}

  void set(Token token, bool is_in = true);
  bool has(Token token) const { return (words_[token / 64] >> (token % 64) & 1) != 0; }
  void add(const TokenSet& others);
  // Sets the logits of all other tokens to minus infinity.
  void ban_others(std::span<float> logits) const;

 private:
  std::vector<uint64_t> words_;
};

// Tokens by their bytes, so that those with a refused start are passed over together.
class TokenTrie {
 public:
  using Spelled = std::vector<std::pair<std::string_view, Token>>;

  explicit TokenTrie(Spelled tokens = {});
  void add_taken(Automaton& automaton, Automaton::State state, TokenSet& taken) const;

 private:
  // In the order of a walk from the root.
  struct Node {
    uint32_t end;    // of the nodes below it
    uint32_t depth;  // the bytes before it
    Token token;     // that ends here, or -1
    unsigned char byte;
  };

  std::vector<Node> nodes_;
  size_t longest_ = 0;
};

// Most tokens are plain: a few whole characters, none of which can end a string or start a marker. Inside a string all
// of them are allowed, up to some length, and none has to be looked at.
struct TokenIndex {
  static constexpr size_t kLongestPlain = 32;  // characters

  explicit TokenIndex(const Tokenizer& tokenizer);

  // The states that the plain characters lead to, in order and once each. kDead is among them if one is refused.
  static std::vector<Automaton::State> after_plain_character(Automaton& automaton, Automaton::State state);

  size_t longest = 0;  // in bytes, with control tokens spelled
  TokenSet all;
  TokenSet hidden;                    // they spell nothing
  std::vector<TokenSet> plain_up_to;  // by their most characters
  TokenTrie plain, others;
};

}  // namespace khipu::grammar
