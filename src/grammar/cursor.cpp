#include "grammar/cursor.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "grammar/characters.h"
#include "tokenizer/unicode.h"

namespace khipu::grammar {

std::string_view Cursor::take(size_t bytes) {
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(taken.size());
  return taken;
}

bool Cursor::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  take(text.size());
  return true;
}

void Cursor::expect(std::string_view text) {
  if (!skip(text)) fail_here(fmt::format("expected {}", text));
}

char32_t Cursor::take_hex(size_t digits) {
  const std::string_view text = rest_.substr(0, digits);
  uint32_t code = 0;
  if (std::from_chars(text.begin(), text.end(), code, 16).ptr - text.begin() != static_cast<ptrdiff_t>(digits)) {
    fail_here(fmt::format("expected {} hexadecimal digits", digits));
  }
  if (code > kLastCharacter) fail_here("no character has that number");
  take(digits);
  return code;
}

char32_t Cursor::take_character(std::string_view closer) {
  const bool is_escaped = skip("\\");
  if (rest_.empty()) fail_here(fmt::format("expected {}", closer));
  if (is_escaped) {
    for (const auto& [letter, digits] : {std::pair{"x", 2}, {"u", 4}, {"U", 8}}) {
      if (skip(letter)) return take_hex(digits);
    }
    constexpr std::string_view kLetters = "tnvfr";  // for the codes from 9 on
    if (at_any(kLetters)) return '\t' + kLetters.find(take(1));
    if (std::isalnum(static_cast<unsigned char>(rest_[0])) != 0)
      fail_here(fmt::format("\\{} is not supported", rest_[0]));
  }
  const Character character = first_character(rest_);
  if (character.size == 1 && character.code > 0x7f) fail_here("the text is not UTF-8");
  take(character.size);
  return character.code;
}

std::optional<int> Cursor::take_count() {
  take_any(" \t");
  const std::string_view digits = take_any("0123456789");
  if (digits.empty()) return std::nullopt;
  int count = 0;
  if (std::from_chars(digits.begin(), digits.end(), count).ec != std::errc()) fail_here("the number is too large");
  take_any(" \t");
  return count;
}

std::optional<Id> Cursor::take_repeat(Builder& builder, Id part) {
  if (skip("*")) return builder.repeat(part, 0);
  if (skip("+")) return builder.repeat(part, 1);
  if (skip("?")) return builder.optional(part);
  if (!skip("{")) return std::nullopt;
  const std::optional<int> least = take_count();
  const std::optional<int> most = skip(",") ? take_count().value_or(kUnbounded) : least;
  if (!most) fail_here("expected a number");
  if (*most < least.value_or(0)) fail_here("the greatest count is below the least");
  expect("}");
  return builder.repeat(part, least.value_or(0), *most);
}

void Cursor::fail_here(std::string_view problem) const {
  const std::string_view before = text_.substr(0, text_.size() - rest_.size());
  fail("line {}, column {}: {}", std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n'), problem);
}

}  // namespace khipu::grammar
