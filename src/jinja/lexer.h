// Cuts a template into text and the words of its tags, with `trim_blocks` and `lstrip_blocks` on.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace khipu::jinja {

struct Lexeme {
  enum class Type {
    kText,
    kOpenOutput,     // {{
    kOpenStatement,  // {%
    kClose,          // }} or %}
    kName,
    kString,
    kInteger,
    kFloat,
    kSign,
    kEnd,
  };
  Type type = Type::kEnd;
  int line = 0;
  std::string text;  // a string's has its escapes resolved; a number's has no underscores
};

// The last is always kEnd.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] inline void fail_at(int line, std::string_view problem) { fail("line {}: {}", line, problem); }

}  // namespace khipu::jinja
