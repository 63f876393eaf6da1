// What `run` reads and shows. Replies go to standard output, and everything else to standard error.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cli/line_reader.h"

namespace khipu {

struct TerminalOptions {
  std::optional<bool> color;  // none: on a terminal, unless NO_COLOR is set
  bool simple_io = false;     // no line editing, and no colour unless it is asked for
};

class Terminal {
 public:
  explicit Terminal(const TerminalOptions& options);

  // Whether a person types the input, and whether they also see the replies.
  bool has_keyboard() const { return has_keyboard_; }
  bool is_interactive() const { return has_keyboard_ && has_screen_; }

  bool can_draw() const { return can_draw_; }

  // A line that ends in a backslash goes on in the next. Nothing when the input ends.
  std::optional<std::string> read_message();

  // On a screen, control characters are left out: a model must not drive the terminal.
  void write(std::string_view text) const;
  // Fills a second screen with the text, until `end_drawing` brings the first one back. Needs can_draw().
  void draw(std::string_view text);
  void end_drawing();
  // A line beside the replies, such as their speed.
  void note(std::string_view text) const;

 private:
  bool has_keyboard_;
  bool has_screen_;
  bool color_ = false;
  bool editing_ = false;
  bool can_draw_ = false;
  bool drawing_ = false;
  std::unique_ptr<LineReader> reader_;  // made at the first read
};

}  // namespace khipu
