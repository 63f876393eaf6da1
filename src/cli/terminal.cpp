#include "cli/terminal.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace khipu {

Terminal::Terminal(const TerminalOptions& options)
    : has_keyboard_(isatty(STDIN_FILENO) != 0), has_screen_(isatty(STDOUT_FILENO) != 0) {
  const bool capable = !options.simple_io && isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  color_ = options.color.value_or(capable && environment("NO_COLOR").empty());
  editing_ = capable && has_keyboard_;
  can_draw_ = capable && has_screen_;
}

std::optional<std::string> Terminal::read_message() {
  if (!reader_) reader_ = editing_ ? make_line_editor() : make_plain_reader();
  const bool colored = color_ && has_keyboard_;
  if (has_keyboard_) std::fputs(colored ? "\n\033[32m" : "\n", stderr);
  std::optional<std::string> message = reader_->read_line("> ");
  while (message && message->ends_with('\\')) {
    const std::optional<std::string> more = reader_->read_line(". ");
    if (!more) {
      if (has_keyboard_) message->clear();  // the person gave this message up
      break;
    }
    message->back() = '\n';
    *message += *more;
    if (more->empty()) break;
  }
  if (colored) std::fputs("\033[0m", stderr);
  return message;
}

void Terminal::write(std::string_view text) const {
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (has_screen_ && byte == 0xc2 && at + 1 < text.size() && static_cast<unsigned char>(text[at + 1]) < 0xa0) {
      ++at;  // U+0080 to U+009F
    } else if (!has_screen_ || (byte >= ' ' && byte != 0x7f) || byte == '\n' || byte == '\t') {
      std::fputc(byte, stdout);
    }
  }
  if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", errno_text());
}

void Terminal::draw(std::string_view text) {
  if (!std::exchange(drawing_, true)) std::fputs("\033[?1049h", stdout);
  std::fputs("\033[H\033[J", stdout);
  write(text);
}

void Terminal::end_drawing() {
  if (std::exchange(drawing_, false)) std::fputs("\033[?1049l", stdout);
}

void Terminal::note(std::string_view text) const {
  log_info("{}{}{}", color_ ? "\033[2m" : "", text, color_ ? "\033[0m" : "");
}

}  // namespace khipu
