#include "grammar/automaton.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"

namespace khipu::grammar {
namespace {

using enum Expression::Kind;

constexpr size_t kFrameBytes = 80;  // with its place in the map
constexpr size_t kKeptBytes = 2 * kMiB;
// One mask can reach a new state for each prefix of each token.
constexpr size_t kMaxBytes = 512 * kMiB;

// In the frame of a set, above the bits of its members.
constexpr uint64_t kAfterMember = uint64_t{1} << Builder::kMaxSetMembers;
constexpr uint64_t kAfterSeparator = kAfterMember << 1;

}  // namespace

size_t Automaton::FrameHash::operator()(const Frame& frame) const noexcept {
  return (frame.done * 0x9e3779b97f4a7c15 + static_cast<uint64_t>(frame.below)) * 0x100000001b3 + frame.expression;
}

Automaton::Automaton(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), last_seen_(1), trim_bytes_(kKeptBytes) {
  settle({});
}

Automaton::Automaton(Grammar grammar) : Automaton(std::make_shared<const Grammar>(std::move(grammar))) {}

Automaton::Stack Automaton::push(Id expression, uint64_t done, Stack below) {
  const auto [place, is_new] = stacks_.try_emplace({expression, below, done}, static_cast<Stack>(frames_.size()));
  if (is_new) {
    frames_.push_back(place->first);
    last_seen_.push_back(0);
    bytes_ += kFrameBytes;
  }
  return place->second;
}

void Automaton::enter(Id expression, Stack below, std::vector<Stack>& open) {
  if (grammar_->matches_some[expression]) open.push_back(push(expression, 0, below));
}

void Automaton::expand_set(Frame top, std::vector<Stack>& open) {
  const Expression& set = grammar_->expressions[top.expression];
  const size_t members = set.parts.size() - 2;
  const uint64_t written = top.done & (kAfterMember - 1);
  const uint64_t required = (uint64_t{1} << set.least) - 1;
  if ((top.done & kAfterSeparator) == 0 && (written & required) == required) open.push_back(top.below);
  for (size_t index = 0; index <= members; ++index) {
    const uint64_t bit = index < members ? uint64_t{1} << index : 0;
    if ((written & bit) != 0 || !grammar_->matches_some[set.parts[index]]) continue;
    if ((top.done & kAfterMember) != 0) {
      return enter(set.parts.back(), push(top.expression, written | kAfterSeparator, top.below), open);
    }
    enter(set.parts[index], push(top.expression, written | bit | kAfterMember, top.below), open);
  }
}

void Automaton::expand(Frame top, std::vector<Stack>& open) {
  const Expression& expression = grammar_->expressions[top.expression];
  if (expression.kind == kSet) return expand_set(top, open);
  if (expression.kind == kChoice) {
    for (const Id part : expression.parts) enter(part, top.below, open);
    return;
  }
  const bool is_repeat = expression.kind == kRepeat;
  const int least = is_repeat ? expression.least : static_cast<int>(expression.parts.size());
  const int most = is_repeat ? expression.most : least;
  const auto before = static_cast<int>(top.done);
  if (before >= least) open.push_back(top.below);
  if (before == most) return;
  // Rounds stop being counted once no bound needs them. A last part leaves no frame, so right recursion does not grow.
  const int done = most == kUnbounded ? std::min(before + 1, least) : before + 1;
  enter(expression.parts[is_repeat ? 0 : before], done == most ? top.below : push(top.expression, done, top.below),
        open);
}

std::vector<Automaton::Stack> Automaton::closure(std::vector<Stack> open) {
  std::vector<Stack> settled, after_cuts;
  ++closures_;
  for (size_t seen = 0; !open.empty();) {
    const Stack stack = open.back();
    open.pop_back();
    if (std::exchange(last_seen_[stack + 1], closures_) == closures_) continue;
    if (++seen > kMaxStacks || bytes_ > kMaxBytes) {
      fail("the grammar can read this text in too many ways. Make its alternatives start differently");
    }
    const auto kind = stack == kEmpty ? kBytes : top_of(stack).kind;
    if (kind == kCut) {
      after_cuts.push_back(frames_[stack].below);
    } else if (kind == kBytes || kind == kToken || kind == kOtherToken) {
      settled.push_back(stack);
    } else {
      expand(frames_[stack], open);
    }
  }
  return after_cuts.empty() ? settled : closure(std::move(after_cuts));
}

Automaton::State Automaton::settle(std::vector<Stack> open) {
  std::vector<Stack> settled = closure(std::move(open));
  std::ranges::sort(settled);
  const auto [place, is_new] = by_stacks_.try_emplace(std::move(settled), static_cast<State>(states_.size()));
  if (!is_new) return place->second;
  Facts& facts = states_.emplace_back();
  facts.stacks = place->first;
  facts.next.fill(kUnknown);
  for (const Stack stack : facts.stacks) {
    facts.may_end |= stack == kEmpty;
    facts.awaits_token |= stack != kEmpty && top_of(stack).kind != kBytes;
  }
  bytes_ += sizeof facts + facts.stacks.size_bytes();
  return place->second;
}

Automaton::State Automaton::start() { return settle({push(grammar_->root, 0, kEmpty)}); }

// The bytes around this one that the same stacks take are settled with it.
Automaton::State Automaton::find_next(State state, unsigned char byte) {
  std::vector<Stack> open;
  int first = 0, last = 255;
  for (const Stack stack : states_[state].stacks) {
    if (stack == kEmpty || top_of(stack).kind != kBytes) continue;
    const Expression& range = top_of(stack);
    if (byte >= range.least) first = std::max(first, byte <= range.most ? range.least : range.most + 1);
    if (byte <= range.most) last = std::min(last, byte >= range.least ? range.most : range.least - 1);
    if (range.least <= byte && byte <= range.most) open.push_back(frames_[stack].below);
  }
  const State next = open.empty() ? kDead : settle(std::move(open));
  std::fill_n(states_[state].next.begin() + first, last - first + 1, next);
  return next;
}

Automaton::State Automaton::after_text(State state, std::string_view text) {
  for (size_t at = 0; at < text.size() && state != kDead; ++at) state = after_byte(state, text[at]);
  return state;
}

Automaton::State Automaton::after_token(State state, Token token, std::string_view piece) {
  const State spelled = piece.empty() ? kDead : after_text(state, piece);
  if (!awaits_token(state)) return spelled;
  std::vector<Stack> open(states_[spelled].stacks.begin(), states_[spelled].stacks.end());
  for (const Stack stack : states_[state].stacks) {
    if (stack == kEmpty) continue;
    const Expression& top = top_of(stack);
    if (top.kind == (top.least == token ? kToken : kOtherToken)) open.push_back(frames_[stack].below);
  }
  return settle(std::move(open));
}

std::vector<const Expression*> Automaton::awaited_tokens(State state) const {
  std::vector<const Expression*> awaited;
  for (const Stack stack : states_[state].stacks) {
    if (stack != kEmpty && top_of(stack).kind != kBytes) awaited.push_back(&top_of(stack));
  }
  return awaited;
}

// `frame_of` gives the frames that the stacks are to have.
template <class FrameOf>
Automaton::State Automaton::rebuild(std::vector<Stack> stacks, const FrameOf& frame_of) {
  // A frame comes after the one below it, so one pass down marks those in use, and one pass up renumbers them.
  std::map<Stack, Stack> renumbered = {{kEmpty, kEmpty}};
  for (Stack stack : stacks) {
    while (renumbered.emplace(stack, kEmpty).second) stack = frame_of(stack).below;
  }
  for (auto& [old, now] : renumbered) {
    if (old == kEmpty) continue;
    const Frame frame = frame_of(old);
    now = push(frame.expression, frame.done, renumbered[frame.below]);
  }
  for (Stack& stack : stacks) stack = renumbered[stack];
  return settle(std::move(stacks));
}

Automaton::State Automaton::alike_within(State state, size_t bytes) {
  return rebuild({states_[state].stacks.begin(), states_[state].stacks.end()}, [&](Stack stack) {
    Frame frame = frames_[stack];
    const Expression& top = top_of(stack);
    const auto least = static_cast<uint64_t>(top.least);
    if (top.kind == kRepeat && frame.done > least && top.most - frame.done > bytes) frame.done = least;
    return frame;
  });
}

Automaton::State Automaton::trim(State kept) {
  std::vector<Stack> old_stacks(states_[kept].stacks.begin(), states_[kept].stacks.end());
  const std::vector<Frame> old_frames = std::exchange(frames_, {});
  last_seen_.resize(1);
  stacks_.clear();
  states_.clear();
  by_stacks_.clear();
  bytes_ = 0;
  settle({});

  const State state = rebuild(std::move(old_stacks), [&](Stack stack) { return old_frames[stack]; });
  // A state that is large by itself is not made again for every token.
  trim_bytes_ = kKeptBytes + 2 * bytes_;
  return state;
}

}  // namespace khipu::grammar
