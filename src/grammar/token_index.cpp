#include "grammar/token_index.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "tokenizer/tokenizer.h"

namespace khipu::grammar {
namespace {

using State = Automaton::State;

// For each byte of a character, its range. The last ones are unused in a short character.
using Spelling = std::array<std::pair<int, int>, 4>;
constexpr std::pair kTail(0x80, 0xbf);

// All of UTF-8 but control characters, " ' < [ \ ], and the block with the line separators that patterns treat apart.
constexpr Spelling kPlain[] = {{{{' ', '!'}}},
                               {{{'#', '&'}}},
                               {{{'(', ';'}}},
                               {{{'=', 'Z'}}},
                               {{{'^', '~'}}},
                               {{{0xc2, 0xdf}, kTail}},
                               {{{0xe0, 0xe0}, {0xa0, 0xbf}, kTail}},
                               {{{0xe1, 0xe1}, kTail, kTail}},
                               {{{0xe2, 0xe2}, {0x81, 0xbf}, kTail}},
                               {{{0xe3, 0xec}, kTail, kTail}},
                               {{{0xed, 0xed}, {0x80, 0x9f}, kTail}},
                               {{{0xee, 0xef}, kTail, kTail}},
                               {{{0xf0, 0xf0}, {0x90, 0xbf}, kTail, kTail}}};

// 0 unless the text starts with such a character.
size_t spelled_bytes(const Spelling& spelling, std::string_view text) {
  size_t size = 0;
  for (; size < spelling.size() && spelling[size].first != 0; ++size) {
    const int byte = size < text.size() ? static_cast<unsigned char>(text[size]) : 0;
    if (byte < spelling[size].first || byte > spelling[size].second) return 0;
  }
  return size;
}

std::optional<size_t> plain_length(std::string_view piece) {
  size_t length = 0;
  for (; !piece.empty(); ++length) {
    size_t size = 0;
    for (size_t index = 0; index < std::size(kPlain) && size == 0; ++index) size = spelled_bytes(kPlain[index], piece);
    if (size == 0 || length == TokenIndex::kLongestPlain) return std::nullopt;
    piece.remove_prefix(size);
  }
  return length;
}

void add_once(std::vector<State>& states, State state) {
  if (std::ranges::find(states, state) == states.end()) states.push_back(state);
}

}  // namespace

void TokenSet::set(Token token, bool is_in) {
  const uint64_t bit = uint64_t{1} << (token % 64);
  is_in ? words_[token / 64] |= bit : words_[token / 64] &= ~bit;
}

void TokenSet::add(const TokenSet& others) {
  for (size_t index = 0; index < words_.size(); ++index) words_[index] |= others.words_[index];
}

void TokenSet::ban_others(std::span<float> logits) const {
  for (size_t first = 0; first < logits.size(); first += 64) {
    const std::span<float> block = logits.subspan(first, std::min<size_t>(64, logits.size() - first));
    uint64_t banned = first / 64 < words_.size() ? ~words_[first / 64] : UINT64_MAX;
    if (banned == UINT64_MAX) {
      std::ranges::fill(block, -INFINITY);
      continue;
    }
    for (; std::countr_zero(banned) < std::ssize(block); banned &= banned - 1) {
      block[std::countr_zero(banned)] = -INFINITY;
    }
  }
}

TokenTrie::TokenTrie(Spelled tokens) {
  std::ranges::sort(tokens);
  std::vector<size_t> path;  // the nodes of the last token
  const auto close_after = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view last;
  for (const auto& [piece, token] : tokens) {
    // A second token with one spelling gets a last node of its own.
    close_after(std::min<size_t>(std::ranges::mismatch(piece, last).in1 - piece.begin(), piece.size() - 1));
    for (auto depth = static_cast<uint32_t>(path.size()); depth < piece.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({0, depth, -1, static_cast<unsigned char>(piece[depth])});
    }
    nodes_.back().token = token;
    longest_ = std::max(longest_, piece.size());
    last = piece;
  }
  close_after(0);
}

void TokenTrie::add_taken(Automaton& automaton, State state, TokenSet& taken) const {
  std::vector<State> before(longest_ + 1, state);  // by depth
  for (size_t index = 0; index < nodes_.size();) {
    const Node& node = nodes_[index];
    const State next = before[node.depth + 1] = automaton.after_byte(before[node.depth], node.byte);
    if (next != Automaton::kDead && node.token >= 0) taken.set(node.token);
    index = next == Automaton::kDead ? node.end : index + 1;
  }
}

TokenIndex::TokenIndex(const Tokenizer& tokenizer)
    : all(tokenizer.size()), hidden(tokenizer.size()), plain_up_to(kLongestPlain + 1, TokenSet(tokenizer.size())) {
  TokenTrie::Spelled plain_tokens, other_tokens;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view piece = tokenizer.piece(token);
    longest = std::max(longest, tokenizer.piece(token, /*special=*/true).size());
    all.set(token);
    if (piece.empty()) {
      hidden.set(token);
    } else if (const std::optional<size_t> length = plain_length(piece)) {
      plain_up_to[*length].set(token);
      plain_tokens.emplace_back(piece, token);
    } else {
      other_tokens.emplace_back(piece, token);
    }
  }
  for (size_t length = 1; length <= kLongestPlain; ++length) plain_up_to[length].add(plain_up_to[length - 1]);
  plain = TokenTrie(std::move(plain_tokens));
  others = TokenTrie(std::move(other_tokens));
}

std::vector<State> TokenIndex::after_plain_character(Automaton& automaton, State state) {
  std::vector<State> all_reached, from, reached;
  for (const Spelling& spelling : kPlain) {
    reached = {state};
    for (size_t place = 0; place < spelling.size() && spelling[place].first != 0; ++place) {
      from.swap(reached);
      reached.clear();
      for (const State before : from) {
        for (int byte = spelling[place].first; byte <= spelling[place].second; ++byte) {
          add_once(reached, automaton.after_byte(before, byte));
        }
      }
    }
    for (const State after : reached) add_once(all_reached, after);
  }
  std::ranges::sort(all_reached);
  return all_reached;
}

}  // namespace khipu::grammar
