// What the parsers of GBNF and of regular expressions share: a place in a text, escapes, and repetition.
#pragma once

#include <optional>
#include <string_view>

#include "grammar/grammar.h"

namespace khipu::grammar {

class Cursor {
 public:
  static constexpr int kMaxDepth = 256;  // of parentheses

  explicit Cursor(std::string_view text) : text_(text), rest_(text) {}

  std::string_view rest() const { return rest_; }
  bool at_any(std::string_view bytes) const { return !rest_.empty() && bytes.find(rest_[0]) != std::string_view::npos; }
  std::string_view take(size_t bytes);
  std::string_view take_any(std::string_view bytes) { return take(rest_.find_first_not_of(bytes)); }
  bool skip(std::string_view text);
  void expect(std::string_view text);

  // A character as it stands, or as a backslash escapes it. `closer` is what the text must not end without.
  char32_t take_character(std::string_view closer);
  std::optional<int> take_count();
  // `part` under the *, +, ? or {least,most} that comes next, if one does.
  std::optional<Id> take_repeat(Builder& builder, Id part);

  // "line 3, column 7: `problem`".
  [[noreturn]] void fail_here(std::string_view problem) const;

 private:
  char32_t take_hex(size_t digits);

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace khipu::grammar
