// JSON Schema's regular expressions, which are ECMAScript's.
#pragma once

#include "grammar/string_syntax.h"

namespace khipu::grammar {

// The contents of the strings in which the pattern is found. Throws for what a grammar cannot express, such as a
// look-ahead or a back reference.
Id strings_matching(std::string_view pattern, Builder& builder, StringSyntax& syntax);

}  // namespace khipu::grammar
