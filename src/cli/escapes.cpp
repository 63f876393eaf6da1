#include "cli/escapes.h"

#include <charconv>

namespace khipu {

std::string resolve_escapes(std::string_view text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view escape = text[at] == '\\' ? text.substr(at + 1, 3) : "";
    const size_t letter = escape.empty() ? std::string_view::npos : kLetters.find(escape[0]);
    unsigned char byte = 0;
    if (letter != std::string_view::npos) {
      result += "\n\r\t'\"\\"[letter];
      at += 1;
    } else if (escape.size() == 3 && escape[0] == 'x' &&
               std::from_chars(escape.data() + 1, escape.data() + 3, byte, 16).ptr == escape.data() + 3) {
      result += static_cast<char>(byte);
      at += 3;
    } else {
      result += text[at];
    }
  }
  return result;
}

}  // namespace khipu
