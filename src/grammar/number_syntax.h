// JSON's numbers, with the bounds that a schema can put on them.
#pragma once

#include <cstdint>

#include "grammar/grammar.h"

namespace khipu::grammar {

// A model can stall in whatever has no end, so digits are bounded.
class NumberSyntax {
 public:
  // The greatest magnitude that a bound is compared with. A double holds every integer up to it.
  static constexpr int64_t kLargest = (int64_t{1} << 53) - 1;
  static constexpr int64_t kNoBound = INT64_MAX;
  static constexpr int64_t kBillion = 1'000'000'000;

  explicit NumberSyntax(Builder& builder) : builder_(builder), digit_(builder.bytes('0', '9')) {}

  Id any();
  // Towards kNoBound or its negative, integers have up to 20 digits.
  Id integer(int64_t least, int64_t most);
  // The decimals between the two that are not whole.
  Id fraction(int64_t above, int64_t below);
  // Those with up to nine decimals in a range of billionths that holds no whole number.
  Id billionths(int64_t least, int64_t most);

 private:
  enum class LastZeros { kWritten, kOptional };

  Id digits_between(std::string_view least, std::string_view most, LastZeros last_zeros = LastZeros::kWritten);
  Id natural(int64_t least, int64_t most);

  Builder& builder_;
  Id digit_;
};

}  // namespace khipu::grammar
