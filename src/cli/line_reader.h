// Lines from a person or a pipe. Prompts and echo go to standard error.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace khipu {

class LineReader {
 public:
  virtual ~LineReader() = default;

  // Without its line end. Nothing at the end of the input, or after Ctrl-C on an empty line.
  virtual std::optional<std::string> read_line(const std::string& prompt) = 0;
};

// Shows the prompt only if the input is a terminal.
std::unique_ptr<LineReader> make_plain_reader();
// With editing keys, history, and pastes of several lines. The plain reader if this build has no libedit.
std::unique_ptr<LineReader> make_line_editor();

}  // namespace khipu
