#include "grammar/number_syntax.h"

#include <algorithm>

#include "grammar/characters.h"

namespace khipu::grammar {
namespace {

constexpr int kMaxDigits = 20;  // as in the largest 64-bit number

}  // namespace

// Both have the same number of digits.
Id NumberSyntax::digits_between(std::string_view least, std::string_view most, LastZeros last_zeros) {
  const auto count = static_cast<int>(least.size());
  const std::string zeros(count, '0');
  const std::string nines(count, '9');
  const bool may_end = last_zeros == LastZeros::kOptional && least == zeros;
  if (least == zeros && most == nines) return builder_.repeat(digit_, may_end ? 0 : count, count);
  const auto starting = [&](int first, int last, std::string_view from, std::string_view to) {
    return builder_.sequence({builder_.bytes(first, last), digits_between(from.substr(1), to.substr(1), last_zeros)});
  };
  std::vector<Id> options = {starting(least[0], least[0], least, least[0] == most[0] ? most : nines)};
  if (least[0] < most[0]) options.push_back(starting(most[0], most[0], zeros, most));
  if (most[0] - least[0] > 1) options.push_back(starting(least[0] + 1, most[0] - 1, zeros, nines));
  if (may_end) options.push_back(builder_.literal(""));
  return builder_.choice(std::move(options));
}

Id NumberSyntax::natural(int64_t least, int64_t most) {
  std::vector<Id> options;
  if (least > kLargest) return builder_.nothing();
  for (int64_t next_power = 10; least <= most; next_power *= 10) {
    if (least >= next_power) continue;
    if (least * 10 == next_power && most == kNoBound) {
      const int zeros = static_cast<int>(std::to_string(least).size()) - 1;
      options.push_back(builder_.sequence({builder_.bytes('1', '9'), builder_.repeat(digit_, zeros, kMaxDigits - 1)}));
      break;
    }
    options.push_back(digits_between(std::to_string(least), std::to_string(std::min(most, next_power - 1))));
    least = next_power;
  }
  return builder_.choice(std::move(options));
}

Id NumberSyntax::integer(int64_t least, int64_t most) {
  const Id negative = builder_.sequence({builder_.literal("-"), natural(std::max<int64_t>(-most, 1), -least)});
  return builder_.choice({natural(std::max<int64_t>(least, 0), most), negative});
}

Id NumberSyntax::fraction(int64_t above, int64_t below) {
  // A double that is much larger would lose the decimals, and might be rounded to a bound.
  constexpr int64_t kLargestWhole = 999'999'999'999;
  above = std::clamp(above, -kLargestWhole, kLargestWhole);
  below = std::clamp(below, -kLargestWhole, kLargestWhole);
  const Id negative = builder_.sequence({builder_.literal("-"), natural(std::max<int64_t>(-below, 0), -above - 1)});
  return builder_.sequence({builder_.choice({natural(std::max<int64_t>(above, 0), below - 1), negative}),
                            builder_.literal("."), builder_.repeat(builder_.literal("0"), 0, 5),
                            builder_.bytes('1', '9'), builder_.repeat(digit_, 0, 8)});
}

Id NumberSyntax::billionths(int64_t least, int64_t most) {
  if (least > most) return builder_.nothing();
  if (most < 0) return builder_.sequence({builder_.literal("-"), billionths(-most, -least)});
  const auto decimals = [](int64_t number) { return std::to_string(kBillion + number % kBillion).substr(1); };
  return builder_.sequence({builder_.literal(std::to_string(least / kBillion) + "."),
                            digits_between(decimals(least), decimals(most), LastZeros::kOptional)});
}

Id NumberSyntax::any() {
  const Id exponent =
      builder_.sequence({one_of(builder_, {{'e', 'e'}, {'E', 'E'}}),
                         builder_.optional(one_of(builder_, {{'+', '+'}, {'-', '-'}})), builder_.repeat(digit_, 1, 2)});
  const Id decimals = builder_.sequence({builder_.literal("."), builder_.repeat(digit_, 1, kMaxDigits)});
  return builder_.sequence({builder_.optional(builder_.literal("-")), natural(0, kNoBound), builder_.optional(decimals),
                            builder_.optional(exponent)});
}

}  // namespace khipu::grammar
