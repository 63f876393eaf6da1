// Characters, as the tokenizers see them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace khipu {

// U+2581, which stands for a space in SentencePiece vocabularies.
inline constexpr std::string_view kSpaceMark = "▁";

struct Character {
  char32_t code = 0;
  size_t size = 0;  // in bytes
};

// A byte that is no part of a character travels through the steps as one of 128 private-use characters from the
// middle of plane 16. So every step sees valid UTF-8, and the byte is restored where the vocabulary can hold it.
inline constexpr char32_t kEscapedByteBase = 0x10a500;
constexpr bool is_escaped_byte(char32_t code) {
  return code >= kEscapedByteBase + 0x80 && code <= kEscapedByteBase + 0xff;
}

constexpr bool is_continuation_byte(char byte) { return (byte & 0xc0) == 0x80; }

// The character at the start or the end of a text that is not empty. A stray byte reads as its escape, of size 1.
Character first_character(std::string_view text);
Character last_character(std::string_view text);
void append_character(char32_t code, std::string& text);

bool is_valid_utf8(std::string_view text);
// Also escapes the bytes of the characters that serve as escapes.
void append_escaped(std::string_view bytes, std::string& text);

bool is_white_space(char32_t code);
bool is_word_character(char32_t code);
bool is_combining_mark(char32_t code);

struct NormalForm {
  bool composed = false;
  bool compatibility = false;
};
void append_normalized(std::string_view text, NormalForm form, std::string& output);
void append_lowercase(std::string_view text, std::string& output);

// The size in bytes of the first grapheme cluster.
size_t first_grapheme_size(std::string_view text);

// GPT-2's alphabet, which spells each byte as one printable character. Escaped bytes are spelled as themselves.
void append_byte_level(std::string_view text, std::string& spelling);
// The reverse. Characters outside the alphabet stay as they are.
void append_from_byte_level(std::string_view spelling, std::string& bytes);

}  // namespace khipu
