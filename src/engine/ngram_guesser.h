// Guesses that a text goes on as it did after an earlier place where it had the same last tokens.
#pragma once

#include <array>
#include <span>

#include "base/token.h"

namespace khipu {

// How often a kind of guess has been right of late.
class HitRate {
 public:
  explicit HitRate(float assumed) : rate_(assumed) {}

  void note(bool hit) { rate_ += ((hit ? 1.0F : 0.0F) - rate_) / kMemory; }
  float get() const { return rate_; }

 private:
  static constexpr float kMemory = 12;  // guesses

  float rate_;
};

// It learns from every token whether it would have been right, which costs no step anything. So where the text never
// repeats itself, it soon gives no chance worth a draft.
class NgramGuesser {
 public:
  explicit NgramGuesser(int least_match) : least_match_(least_match) {}

  // The text must extend the last one.
  void follow(std::span<const Token> text);

  // Of the token that is `ahead` after the text's next, if those before it are right. 0 if there is no guess.
  float chance(int ahead) const { return matched_ < least_match_ ? 0 : rates_[kind_of(matched_ + ahead)].get(); }
  Token guess(std::span<const Token> text, int ahead) const;

 private:
  static size_t kind_of(int matched);
  void search(std::span<const Token> text);

  int least_match_;
  size_t followed_ = 0;  // tokens of the text
  size_t source_ = 0;    // of the guess for the next one
  int matched_ = 0;      // tokens before those two that are equal
  // For matches of 1, 2 or 3, 4 to 7, 8 to 15, and more tokens.
  std::array<HitRate, 5> rates_{HitRate(0.1F), HitRate(0.3F), HitRate(0.6F), HitRate(0.8F), HitRate(0.95F)};
};

}  // namespace khipu
