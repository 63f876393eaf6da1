// Python's string operations, on UTF-8. Each result keeps the origin of its bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "jinja/text.h"

namespace khipu::jinja {

// A byte that is not UTF-8 is a character of its own, U+FFFD.
struct Character {
  char32_t code = 0;
  size_t bytes = 0;
};

Character character_at(std::string_view text, size_t offset);
std::string encode_character(char32_t code);
size_t count_characters(std::string_view text);
// Where each character starts, and then the end of the text.
std::vector<size_t> character_offsets(std::string_view text);

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_printable(char32_t code);

// Like std::string_view's find and rfind, in linear time.
size_t find_first(std::string_view text, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view text, std::string_view needle);

enum class Side { kLeft, kRight, kBoth };
// What remains without the given characters, or without white space, at the ends.
Text::Range strip_range(std::string_view text, Side side, std::optional<std::string_view> characters = {});

// At most `limit` cuts (negative: all), at `separator` or at runs of white space, counted from `side`.
std::vector<Text> split(const Text& text, std::optional<std::string_view> separator, int64_t limit, Side side);
std::vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, std::string_view old_text, const Text& new_text, int64_t limit);

// kTitle is Python's title(), where a word is a run of letters; kWords is Jinja's, where it follows a space or a
// bracket.
enum class Case { kLower, kUpper, kCapitalized, kTitle, kWords };
Text change_case(const Text& text, Case wanted);

// `side` is where the filling goes.
Text pad(const Text& text, int64_t width, std::string_view fill, Side side);

// `escape` gives a character's replacement, or nothing to keep it.
void append_escaped(const Text& text, Text& out, const std::function<std::string(char32_t)>& escape);
Text escape_html(const Text& text);

}  // namespace khipu::jinja
