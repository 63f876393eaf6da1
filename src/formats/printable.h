// A file's text, made safe to show.
#pragma once

#include <string>
#include <string_view>

namespace khipu {

// Control characters, marks that reorder text, and bytes that are not UTF-8 become escapes ("\n", "\x1b"), so that they
// cannot steer a terminal. Text over `max_length` bytes is cut at a character, and ends in "...".
std::string printable(std::string_view text, size_t max_length = 200);

}  // namespace khipu
