#include "jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "jinja/budget.h"

namespace khipu::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool ends_line(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

std::string reversed(std::string_view text) {
  spend_bytes(text.size());
  return {text.rbegin(), text.rend()};
}

std::vector<Text::Range> cut_at(std::string_view text, std::string_view separator, int64_t limit) {
  std::vector<Text::Range> parts;
  size_t begin = 0;
  for (size_t found = 0; limit != 0 && (found = find_first(text, separator, begin)) != kNowhere; limit -= limit > 0) {
    parts.push_back({begin, found});
    begin = found + separator.size();
  }
  parts.push_back({begin, text.size()});
  return parts;
}

std::vector<Text::Range> cut_at_spaces(std::string_view text, int64_t limit, Side side) {
  std::vector<Text::Range> words;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text, offset);
    if (!is_space(character.code)) {
      if (words.empty() || words.back().end != offset) words.push_back({offset, offset});
      words.back().end += character.bytes;
    }
    offset += character.bytes;
  }
  if (limit < 0 || words.size() <= static_cast<size_t>(limit)) return words;
  if (side == Side::kLeft) {
    words.resize(limit + 1);
    words.back().end = text.size();
  } else {
    words.erase(words.begin(), words.end() - limit - 1);
    words.front().begin = 0;
  }
  return words;
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  spend(1);
  utf8proc_int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()) + offset,
                                      static_cast<utf8proc_ssize_t>(text.size() - offset), &code);
  return bytes > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(bytes)} : Character{0xfffd, 1};
}

std::string encode_character(char32_t code) {
  utf8proc_uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes)};
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (size_t offset = 0; offset < text.size(); offset += character_at(text, offset).bytes) ++count;
  return count;
}

std::vector<size_t> character_offsets(std::string_view text) {
  std::vector<size_t> offsets;
  for (size_t offset = 0; offset < text.size(); offset += character_at(text, offset).bytes) offsets.push_back(offset);
  offsets.push_back(text.size());
  return offsets;
}

bool is_space(char32_t code) {
  return ends_line(code) || code == '\t' || code == 0x1f || category(code) == UTF8PROC_CATEGORY_ZS;
}
bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}
bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }
bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LL; }
bool is_printable(char32_t code) {
  return code == ' ' || (category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_SO);
}

size_t find_first(std::string_view text, std::string_view needle, size_t from) {
  if (from > text.size() || needle.size() > text.size() - from) return kNowhere;
  if (needle.empty()) return from;
  const auto* found = static_cast<const char*>(memmem(&text[from], text.size() - from, needle.data(), needle.size()));
  spend_bytes((found != nullptr ? found - text.data() : text.size()) - from + needle.size());
  return found != nullptr ? found - text.data() : kNowhere;
}

size_t find_last(std::string_view text, std::string_view needle) {
  const size_t found = find_first(reversed(text), reversed(needle));
  return found == kNowhere ? kNowhere : text.size() - found - needle.size();
}

Text::Range strip_range(std::string_view text, Side side, std::optional<std::string_view> characters) {
  const auto strips = [&](size_t offset, Character character) {
    return characters ? find_first(*characters, text.substr(offset, character.bytes)) != kNowhere
                      : is_space(character.code);
  };
  Text::Range kept{0, text.size()};
  while (side != Side::kRight && kept.begin < kept.end) {
    const Character character = character_at(text, kept.begin);
    if (!strips(kept.begin, character)) break;
    kept.begin += character.bytes;
  }
  while (side != Side::kLeft && kept.begin < kept.end) {
    size_t last = kept.end - 1;
    while (last > kept.begin && (text[last] & 0xc0) == 0x80) --last;
    const Character character = character_at(text, last);
    if (last + character.bytes != kept.end || !strips(last, character)) break;
    kept.end = last;
  }
  return kept;
}

std::vector<Text> split(const Text& text, std::optional<std::string_view> separator, int64_t limit, Side side) {
  std::vector<Text::Range> ranges;
  if (!separator) {
    ranges = cut_at_spaces(text.bytes(), limit, side);
  } else if (separator->empty()) {
    fail("cannot split at an empty separator");
  } else if (side == Side::kLeft) {
    ranges = cut_at(text.bytes(), *separator, limit);
  } else {
    ranges = cut_at(reversed(text.bytes()), reversed(*separator), limit);
    std::reverse(ranges.begin(), ranges.end());
    for (Text::Range& range : ranges) range = {text.size() - range.end, text.size() - range.begin};
  }
  std::vector<Text> parts;
  spend(4 * ranges.size());
  parts.reserve(ranges.size());
  for (const Text::Range& range : ranges) parts.push_back(text.part(range.begin, range.end));
  return parts;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  std::vector<Text> lines;
  size_t begin = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text.bytes(), offset);
    const size_t next = offset + (text.bytes().compare(offset, 2, "\r\n") == 0 ? 2 : character.bytes);
    if (ends_line(character.code)) {
      lines.push_back(text.part(begin, keep_ends ? next : offset));
      begin = next;
    }
    offset = next;
  }
  if (begin < text.size()) lines.push_back(text.part(begin, text.size()));
  return lines;
}

Text replace(const Text& text, std::string_view old_text, const Text& new_text, int64_t limit) {
  Text result;
  size_t copied = 0;
  for (size_t from = 0; limit != 0; limit -= limit > 0) {
    const size_t found = find_first(text.bytes(), old_text, from);
    if (found == kNowhere) break;
    result.append(text, copied, found);
    result.append(new_text);
    from = copied = found + old_text.size();
    if (old_text.empty()) from += character_at(text.bytes(), from).bytes;
  }
  result.append(text, copied, text.size());
  return result;
}

Text change_case(const Text& text, Case wanted) {
  Text result;
  bool upper = wanted != Case::kLower;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, bytes] = character_at(text.bytes(), offset);
    const auto point = static_cast<utf8proc_int32_t>(code);
    const std::string changed = upper && code == U'ß' ? "SS"
                                : upper               ? encode_character(utf8proc_toupper(point))
                                                      : encode_character(utf8proc_tolower(point));
    result.append(changed, text.origin_at(offset));
    if (wanted == Case::kCapitalized) upper = false;
    if (wanted == Case::kTitle) upper = !is_upper(code) && !is_lower(code);
    if (wanted == Case::kWords) upper = is_space(code) || std::u32string_view(U"-({[<").find(code) != kNowhere;
    offset += bytes;
  }
  return result;
}

Text pad(const Text& text, int64_t width, std::string_view fill, Side side) {
  const auto length = static_cast<int64_t>(count_characters(text.bytes()));
  const int64_t missing = std::max(width, length) - length;
  const int64_t left = side == Side::kLeft ? missing : side == Side::kRight ? 0 : missing / 2 + (missing & width & 1);
  Text result;
  result.append_repeated(fill, left);
  result.append(text);
  result.append_repeated(fill, missing - left);
  return result;
}

void append_escaped(const Text& text, Text& out, const std::function<std::string(char32_t)>& escape) {
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text.bytes(), offset);
    if (const std::string escaped = escape(character.code); !escaped.empty()) {
      out.append(text, copied, offset);
      out.append(escaped, text.origin_at(offset));
      copied = offset + character.bytes;
    }
    offset += character.bytes;
  }
  out.append(text, copied, text.size());
}

Text escape_html(const Text& text) {
  Text result;
  append_escaped(text, result, [](char32_t code) -> std::string {
    if (code == '"' || code == '\'') return fmt::format("&#{};", static_cast<int>(code));
    return code == '&' ? "&amp;" : code == '<' ? "&lt;" : code == '>' ? "&gt;" : "";
  });
  return result;
}

}  // namespace khipu::jinja
