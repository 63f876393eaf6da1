#include "grammar/automaton.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"

namespace khipu::grammar {
namespace {

using enum Expression::Kind;

constexpr size_t kFrameBytes = 80;  // with its place in the map
constexpr size_t kKeptBytes = 32 * kMiB;
// One mask can reach a new state for each prefix of each token.
constexpr size_t kMaxBytes = 512 * kMiB;

}  // namespace

Automaton::Automaton(Grammar grammar) : grammar_(std::move(grammar)) { settle({}); }

Automaton::Stack Automaton::push(Id expression, int done, Stack below) {
  const auto [place, is_new] = stacks_.try_emplace({expression, done, below}, static_cast<Stack>(frames_.size()));
  if (is_new) {
    frames_.push_back(place->first);
    bytes_ += kFrameBytes;
  }
  return place->second;
}

void Automaton::expand(Frame top, std::vector<Stack>& open) {
  const Expression& expression = grammar_.expressions[top.expression];
  const auto enter = [&](Id part, Stack below) {
    if (grammar_.matches_some[part]) open.push_back(push(part, 0, below));
  };
  if (expression.kind == kChoice) {
    for (const Id part : expression.parts) enter(part, top.below);
    return;
  }
  const bool is_repeat = expression.kind == kRepeat;
  const int least = is_repeat ? expression.least : static_cast<int>(expression.parts.size());
  const int most = is_repeat ? expression.most : least;
  if (top.done >= least) open.push_back(top.below);
  if (top.done == most) return;
  // Rounds stop being counted once no bound needs them. A last part leaves no frame, so right recursion does not grow.
  const int done = most == kUnbounded ? std::min(top.done + 1, least) : top.done + 1;
  enter(expression.parts[is_repeat ? 0 : top.done], done == most ? top.below : push(top.expression, done, top.below));
}

Automaton::State Automaton::settle(std::vector<Stack> open) {
  std::unordered_set<Stack> seen;
  std::vector<Stack> settled;
  Facts facts;
  while (!open.empty()) {
    const Stack stack = open.back();
    open.pop_back();
    if (!seen.insert(stack).second) continue;
    if (seen.size() > kMaxStacks || bytes_ > kMaxBytes) {
      fail("the grammar can read this text in too many ways. Make its alternatives start differently");
    }
    const auto kind = stack == kEmpty ? kBytes : grammar_.expressions[frames_[stack].expression].kind;
    facts.may_end |= stack == kEmpty;
    facts.awaits_token |= kind == kToken || kind == kOtherToken;
    kind == kSequence || kind == kChoice || kind == kRepeat ? expand(frames_[stack], open) : settled.push_back(stack);
  }
  std::ranges::sort(settled);
  const auto [place, is_new] = by_stacks_.try_emplace(std::move(settled), static_cast<State>(states_.size()));
  if (is_new) {
    facts.stacks = place->first;
    facts.next.fill(kUnknown);
    states_.push_back(facts);
    bytes_ += sizeof facts + facts.stacks.size_bytes();
  }
  return place->second;
}

Automaton::State Automaton::start() { return settle({push(grammar_.root, 0, kEmpty)}); }

template <class Matches>
std::vector<Automaton::Stack> Automaton::popped(State state, const Matches& matches) const {
  std::vector<Stack> below;
  for (const Stack stack : states_[state].stacks) {
    if (stack != kEmpty && matches(grammar_.expressions[frames_[stack].expression]))
      below.push_back(frames_[stack].below);
  }
  return below;
}

Automaton::State Automaton::find_next(State state, unsigned char byte) {
  const State next = settle(popped(
      state, [byte](const Expression& top) { return top.kind == kBytes && top.least <= byte && byte <= top.most; }));
  return states_[state].next[byte] = next;
}

Automaton::State Automaton::after_text(State state, std::string_view text) {
  for (size_t at = 0; at < text.size() && state != kDead; ++at) state = after_byte(state, text[at]);
  return state;
}

Automaton::State Automaton::after_token(State state, Token token, std::string_view piece) {
  const State spelled = piece.empty() ? kDead : after_text(state, piece);
  if (!awaits_token(state)) return spelled;
  std::vector<Stack> open =
      popped(state, [token](const Expression& top) { return top.kind == (top.least == token ? kToken : kOtherToken); });
  open.insert(open.end(), states_[spelled].stacks.begin(), states_[spelled].stacks.end());
  return settle(std::move(open));
}

Automaton::State Automaton::trim(State kept) {
  if (bytes_ < kKeptBytes) return kept;
  const std::vector<Stack> old_stacks(states_[kept].stacks.begin(), states_[kept].stacks.end());
  const std::vector<Frame> old_frames = std::exchange(frames_, {});
  stacks_.clear();
  states_.clear();
  by_stacks_.clear();
  bytes_ = 0;
  settle({});

  // A frame comes after the one below it, so one pass down marks those in use, and one pass up renumbers them.
  std::map<Stack, Stack> renumbered = {{kEmpty, kEmpty}};
  for (Stack stack : old_stacks) {
    while (renumbered.emplace(stack, kEmpty).second) stack = old_frames[stack].below;
  }
  for (auto& [old, now] : renumbered) {
    if (old != kEmpty) now = push(old_frames[old].expression, old_frames[old].done, renumbered[old_frames[old].below]);
  }
  std::vector<Stack> stacks;
  stacks.reserve(old_stacks.size());
  for (const Stack stack : old_stacks) stacks.push_back(renumbered[stack]);
  return settle(std::move(stacks));
}

}  // namespace khipu::grammar
