// Follows a text through a grammar. A state is the set of stacks that the text so far may have led to. States are made
// as they are first reached and remember where each byte leads, so most steps are one look-up.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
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

  explicit Automaton(std::shared_ptr<const Grammar> grammar);
  explicit Automaton(Grammar grammar);
  Automaton(Automaton&&) = default;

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
  // The expressions that name a token, or all but one, and may come next.
  std::vector<const Expression*> awaited_tokens(State state) const;

  // A state that takes the same texts of up to so many bytes. Counts that are far from their bounds are reset, so all
  // the places in a long string have the same one.
  State alike_within(State state, size_t bytes);

  bool has_grown() const { return bytes_ > trim_bytes_; }
  // Forgets all other states, and returns the new number of this one.
  State trim(State kept);

 private:
  static constexpr State kUnknown = -1;
  using Stack = int;
  static constexpr Stack kEmpty = -1;
  struct Frame {
    Id expression;
    Stack below;
    uint64_t done;  // parts of a sequence, rounds of a repetition, or a bit for each member of a set

    bool operator==(const Frame&) const = default;
  };
  struct FrameHash {
    size_t operator()(const Frame& frame) const noexcept;
  };
  struct Facts {
    std::span<const Stack> stacks;  // kEmpty, or with a byte or a token on top
    bool may_end = false;
    bool awaits_token = false;
    std::array<State, 256> next;
  };

  const Expression& top_of(Stack stack) const { return grammar_->expressions[frames_[stack].expression]; }
  Stack push(Id expression, uint64_t done, Stack below);
  void enter(Id expression, Stack below, std::vector<Stack>& open);
  void expand(Frame top, std::vector<Stack>& open);
  void expand_set(Frame top, std::vector<Stack>& open);
  std::vector<Stack> closure(std::vector<Stack> open);
  State settle(std::vector<Stack> open);
  template <class FrameOf>
  State rebuild(std::vector<Stack> stacks, const FrameOf& frame_of);
  State find_next(State state, unsigned char byte);

  std::shared_ptr<const Grammar> grammar_;
  std::vector<Frame> frames_;        // by Stack
  std::vector<uint64_t> last_seen_;  // by Stack + 1: the closure that came to it last
  uint64_t closures_ = 0;
  std::unordered_map<Frame, Stack, FrameHash> stacks_;
  std::vector<Facts> states_;
  std::map<std::vector<Stack>, State> by_stacks_;
  size_t bytes_ = 0, trim_bytes_;  // of the frames and states
};

}  // namespace khipu::grammar
