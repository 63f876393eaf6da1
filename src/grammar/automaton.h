// Follows a text through a grammar. A state is the set of stacks that the text so far may have led to. States are made
// as they are first reached and remember where each byte leads, so most steps are one look-up.
#pragma once

#include <array>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "base/token.h"
#include "grammar/grammar.h"

namespace khipu::grammar {

class Automaton {
 public:
  using State = int;
  static constexpr State kDead = 0;
  // The most stacks that are looked at for one state. Real grammars need a few for each of a choice's options.
  static constexpr size_t kMaxStacks = 200'000;

  explicit Automaton(Grammar grammar);

  // Each throws if the grammar reads the text in too many ways.
  State start();
  State after_byte(State state, unsigned char byte) {
    const State known = states_[state].next[byte];
    return known != kUnknown ? known : find_next(state, byte);
  }
  State after_text(State state, std::string_view text);
  // The token may be named by the grammar, or spell a part of it.
  State after_token(State state, Token token, std::string_view piece);

  bool may_end(State state) const { return states_[state].may_end; }
  bool awaits_token(State state) const { return states_[state].awaits_token; }

  // Forgets all other states if they have grown many, and returns the new number of this one.
  State trim(State kept);

 private:
  static constexpr State kUnknown = -1;
  using Stack = int;
  static constexpr Stack kEmpty = -1;
  struct Frame {
    Id expression;
    int done;  // parts of a sequence, or rounds of a repetition
    Stack below;

    bool operator<(const Frame& other) const {
      return std::tie(expression, done, below) < std::tie(other.expression, other.done, other.below);
    }
  };
  struct Facts {
    std::span<const Stack> stacks;  // kEmpty, or with a byte or a token on top
    bool may_end = false;
    bool awaits_token = false;
    std::array<State, 256> next;
  };

  Stack push(Id expression, int done, Stack below);
  void expand(Frame top, std::vector<Stack>& open);
  State settle(std::vector<Stack> open);
  template <class Matches>
  std::vector<Stack> popped(State state, const Matches& matches) const;
  State find_next(State state, unsigned char byte);

  Grammar grammar_;
  std::vector<Frame> frames_;  // by Stack
  std::map<Frame, Stack> stacks_;
  std::vector<Facts> states_;
  std::map<std::vector<Stack>, State> by_stacks_;
  size_t bytes_ = 0;  // of the frames and states
};

}  // namespace khipu::grammar
