// Values as models write them: JSON, Python's literals, or either with bare keys and quotes of the model's own.
#pragma once

#include <optional>
#include <string_view>

#include "jinja/value.h"

namespace khipu {

inline constexpr std::string_view kBlanks = " \t\r\n";

// Each of these reads from the start of `text` and moves it on. After a failure its place is unspecified.

void skip_blanks(std::string_view& text);
// After blanks. On a failure only they are gone.
bool take_marker(std::string_view& text, std::string_view marker);
// A run of the characters that names are made of.
std::string_view take_name(std::string_view& text);
// `quote` may stand around strings, which then have no escapes.
std::optional<jinja::Value> take_literal(std::string_view& text, std::string_view quote = {}, int depth = 0);

}  // namespace khipu
