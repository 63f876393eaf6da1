// JSON Schema's regular expressions, which are ECMAScript's.
#pragma once

#include "grammar/json_syntax.h"

namespace khipu::grammar {

// The contents of the JSON strings in which the pattern is found. Throws for what a grammar cannot express, such as a
// look-ahead or a back reference.
Id strings_matching(std::string_view pattern, Builder& builder, JsonSyntax& json);

}  // namespace khipu::grammar
