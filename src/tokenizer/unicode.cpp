#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace khipu {
namespace {

struct ByteAlphabet {
  std::array<char16_t, 256> letters{};
  std::array<int16_t, 324> bytes{};  // by letter; -1 for none
};

// Printable Latin-1 stands for itself, and the other 68 bytes take the codes from 256 up.
constexpr ByteAlphabet kByteAlphabet = [] {
  ByteAlphabet alphabet;
  alphabet.bytes.fill(-1);
  char16_t spare = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    alphabet.letters[byte] = printable ? byte : spare++;
    alphabet.bytes[alphabet.letters[byte]] = byte;
  }
  return alphabet;
}();

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own ordering is a bubble sort, which is quadratic in a run of marks.
void order_marks(std::vector<int32_t>& codes) {
  const auto is_mark = [](int32_t code) { return combining_class(code) != 0; };
  const auto before = [](int32_t left, int32_t right) { return combining_class(left) < combining_class(right); };
  for (auto run = codes.begin(); (run = std::find_if(run, codes.end(), is_mark)) != codes.end();) {
    const auto end = std::find_if_not(run, codes.end(), is_mark);
    if (!std::is_sorted(run, end, before)) std::stable_sort(run, end, before);
    run = end;
  }
}

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), text.size(), &code);
  if (size < 0) return {kEscapedByteBase + lead, 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(size)};
}

Character last_character(std::string_view text) {
  size_t size = 1;
  while (size < std::min<size_t>(4, text.size()) && is_continuation_byte(text[text.size() - size])) ++size;
  const Character last = first_character(text.substr(text.size() - size));
  return last.size == size ? last : first_character(text.substr(text.size() - 1));
}

void append_character(char32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes;
  const auto size = utf8proc_encode_char(code, bytes.data());
  for (int i = 0; i < size; ++i) text.push_back(bytes[i]);
}

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.size == 1 && next.code >= 0x80) return false;
    text.remove_prefix(next.size);
  }
  return true;
}

void append_escaped(std::string_view bytes, std::string& text) {
  size_t copied = 0;
  for (size_t at = 0; at < bytes.size();) {
    const Character next = first_character(bytes.substr(at));
    if (is_escaped_byte(next.code)) {
      text += bytes.substr(copied, at - copied);
      for (const uint8_t byte : bytes.substr(at, next.size)) append_character(kEscapedByteBase + byte, text);
      copied = at + next.size;
    }
    at += next.size;
  }
  text += bytes.substr(copied);
}

bool is_white_space(char32_t code) {
  const auto category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  const auto category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC;
}

bool is_combining_mark(char32_t code) {
  const auto category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

void append_normalized(std::string_view text, NormalForm form, std::string& output) {
  // NFC changes nothing below the combining marks, which start at U+0300; no form changes ASCII.
  const uint8_t first_lead = form.composed && !form.compatibility ? 0xcc : 0x80;
  if (std::all_of(text.begin(), text.end(), [=](uint8_t byte) { return byte < first_lead; })) {
    output += text;
    return;
  }
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (form.compatibility ? UTF8PROC_COMPAT : 0) |
                                                      (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const Character next = first_character(text);
    std::array<int32_t, 32> parts;  // the longest decomposition, of U+FDFA, has 18
    const auto count = utf8proc_decompose_char(next.code, parts.data(), parts.size(), options, nullptr);
    for (int i = 0; i < count; ++i) codes.push_back(parts[i]);
    text.remove_prefix(next.size);
  }
  order_marks(codes);
  if (form.composed) codes.resize(utf8proc_normalize_utf32(codes.data(), codes.size(), options));
  for (const int32_t code : codes) append_character(code, output);
}

void append_lowercase(std::string_view text, std::string& output) {
  while (!text.empty()) {
    const Character next = first_character(text);
    append_character(utf8proc_tolower(next.code), output);
    if (next.code == U'İ') append_character(0x307, output);  // the one letter that becomes two: it keeps its dot
    text.remove_prefix(next.size);
  }
}

size_t first_grapheme_size(std::string_view text) {
  Character last = first_character(text);
  size_t size = last.size;
  for (int32_t state = 0; size < text.size(); size += last.size) {
    const Character next = first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    last = next;
  }
  return size;
}

void append_byte_level(std::string_view text, std::string& spelling) {
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<uint8_t>(text[at]);
    if (byte == 0xf4) {
      if (const Character next = first_character(text.substr(at)); is_escaped_byte(next.code)) {
        byte = next.code - kEscapedByteBase;
        at += next.size - 1;
      }
    }
    append_character(kByteAlphabet.letters[byte], spelling);
  }
}

void append_from_byte_level(std::string_view spelling, std::string& bytes) {
  while (!spelling.empty()) {
    const Character next = first_character(spelling);
    if (next.code < kByteAlphabet.bytes.size() && kByteAlphabet.bytes[next.code] >= 0) {
      bytes.push_back(kByteAlphabet.bytes[next.code]);
    } else {
      bytes += spelling.substr(0, next.size);
    }
    spelling.remove_prefix(next.size);
  }
}

}  // namespace khipu
