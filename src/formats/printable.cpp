#include "formats/printable.h"

#include <fmt/core.h>

#include <bit>
#include <cstdint>

namespace khipu {
namespace {

// The length of the character that starts `text`, or 0 if it must be escaped.
size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const char32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;  // 0x80 to 0x9f are controls
  const bool valid = code >= lowest && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return valid && !reorders ? length : 0;
}

}  // namespace

std::string printable(std::string_view text, size_t max_length) {
  std::string shown;
  while (!text.empty()) {
    if (shown.size() >= max_length) return shown + "...";
    const size_t length = harmless_length(text);
    if (length != 0) {
      shown += text.substr(0, length);
    } else if (text[0] == '\n' || text[0] == '\t') {
      shown += text[0] == '\n' ? "\\n" : "\\t";
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return shown;
}

}  // namespace khipu
