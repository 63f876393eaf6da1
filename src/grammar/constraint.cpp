#include "grammar/constraint.h"

#include <algorithm>

#include "tokenizer/tokenizer.h"

namespace khipu::grammar {
namespace {

constexpr std::string_view kHiddenSpelling = "\xff";
constexpr size_t kKeptMasks = 32;
// Beyond so many ways to go on, trying the tokens is quicker than following every plain text.
constexpr size_t kMaxPlainStates = 8;

}  // namespace

const TokenIndex& Vocabulary::index() const {
  std::call_once(indexed_, [this] { index_.emplace(tokenizer_); });
  return *index_;  // NOLINT(bugprone-unchecked-optional-access)
}

Constraint::Constraint(std::shared_ptr<const Grammar> grammar, const Vocabulary& vocabulary, std::vector<Token> markers)
    : automaton_(std::move(grammar)),
      vocabulary_(vocabulary),
      markers_(std::move(markers)),
      state_(automaton_.start()) {}

std::string_view Constraint::spelling(Token token) const {
  const std::string_view piece = vocabulary_.tokenizer().piece(token, std::ranges::binary_search(markers_, token));
  return piece.empty() ? kHiddenSpelling : piece;
}

bool Constraint::allows(Token token) {
  if (vocabulary_.tokenizer().ends_generation(token)) {
    return automaton_.may_end(state_) || automaton_.may_end(automaton_.after_token(state_, token, ""));
  }
  return automaton_.after_token(state_, token, spelling(token)) != Automaton::kDead;
}

// Every plain text up to this length is allowed, and no longer one. Nothing if it depends on the characters.
std::optional<size_t> Constraint::plain_characters_left(State from) {
  std::vector<State> reached = {from};
  for (size_t length = 0; length < TokenIndex::kLongestPlain; ++length) {
    std::vector<State> next;
    for (const State state : reached) {
      const auto [known, is_new] = after_plain_.try_emplace(state);
      if (is_new) known->second = TokenIndex::after_plain_character(automaton_, state);
      next.insert(next.end(), known->second.begin(), known->second.end());
    }
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    if (next.back() == Automaton::kDead) return length;
    if (next.front() == Automaton::kDead || next.size() > kMaxPlainStates) return std::nullopt;
    if (next == reached) break;
    reached = std::move(next);
  }
  return TokenIndex::kLongestPlain;
}

TokenSet Constraint::find_allowed(State state) {
  const TokenIndex& index = vocabulary_.index();
  const std::optional<size_t> length = plain_characters_left(state);
  TokenSet allowed = index.plain_up_to[length.value_or(0)];
  if (!length) index.plain.add_taken(automaton_, state, allowed);
  index.others.add_taken(automaton_, state, allowed);
  if (automaton_.after_text(state, kHiddenSpelling) != Automaton::kDead) allowed.add(index.hidden);

  std::vector<Token> exceptions = markers_;
  std::ranges::copy(vocabulary_.tokenizer().end_of_generation(), std::back_inserter(exceptions));
  for (const Expression* awaited : automaton_.awaited_tokens(state)) {
    if (awaited->kind == Expression::Kind::kOtherToken) allowed = index.all;
    if (awaited->least < vocabulary_.tokenizer().size()) exceptions.push_back(awaited->least);
  }
  for (const Token token : exceptions) allowed.set(token, allows(token));
  return allowed;
}

void Constraint::mask(std::span<float> logits) {
  const State state = automaton_.alike_within(state_, vocabulary_.index().longest);
  auto known = masks_.find(state);
  if (known == masks_.end()) {
    if (masks_.size() == kKeptMasks) masks_.clear();
    known = masks_.emplace(state, find_allowed(state)).first;
  }
  known->second.ban_others(logits);
}

void Constraint::accept(Token token) {
  state_ = automaton_.after_token(state_, token, spelling(token));
  if (!automaton_.has_grown()) return;
  state_ = automaton_.trim(state_);
  after_plain_.clear();
  masks_.clear();
}

}  // namespace khipu::grammar
