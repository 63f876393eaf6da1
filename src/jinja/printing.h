// Values as Python prints them.
#pragma once

#include <string>

#include "jinja/builtins.h"
#include "jinja/value.h"

namespace khipu::jinja {

// str(). Undefined prints as nothing.
void print(const Value& value, Text& out);
Text to_text(const Value& value);
// repr().
void print_repr(const Value& value, Text& out);

// `pattern % values`, and `pattern.format(arguments)`.
Text format_with_percent(const Text& pattern, const Value& values);
Text format_with_braces(const Text& pattern, const Arguments& arguments);

}  // namespace khipu::jinja
