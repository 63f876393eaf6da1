#include "engine/ngram_guesser.h"

#include <algorithm>
#include <bit>

namespace khipu {
namespace {

// A longer match is no better, and is not searched beyond.
constexpr int kLongMatch = 16;
// Passing over so many tokens takes some microseconds, far less than attending to them, so there is no index to keep.
constexpr size_t kSearchedTokens = 1 << 17;

}  // namespace

size_t NgramGuesser::kind_of(int matched) {
  return std::bit_width(static_cast<unsigned>(std::min(matched, kLongMatch))) - 1;
}

void NgramGuesser::follow(std::span<const Token> text) {
  for (; followed_ < text.size() && matched_ > 0; ++followed_) {
    const bool hit = text[source_++] == text[followed_];
    rates_[kind_of(matched_)].note(hit);
    matched_ = hit ? matched_ + 1 : 0;
  }
  followed_ = text.size();
  if (matched_ < std::max(kLongMatch, least_match_)) search(text);
}

// The longest match, and of those the latest.
void NgramGuesser::search(std::span<const Token> text) {
  const size_t last = text.size() - 1;
  const int enough = std::max(kLongMatch, least_match_);
  const size_t first = last - std::min(last, kSearchedTokens);
  for (size_t end = last; end > first; --end) {
    if (text[end - 1] != text[last]) continue;
    int length = 1;
    while (length < enough && static_cast<size_t>(length) < end && text[end - 1 - length] == text[last - length])
      ++length;
    if (length <= matched_) continue;
    source_ = end;
    matched_ = length;
    if (length == enough) return;
  }
}

// A guess that reaches the text's end goes on from its own start.
Token NgramGuesser::guess(std::span<const Token> text, int ahead) const {
  return text[source_ + ahead % (text.size() - source_)];
}

}  // namespace khipu
