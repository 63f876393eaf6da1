#include "cli/line_reader.h"

#include <unistd.h>

#include <cstdio>

#include "base/bytes.h"
#include "base/error.h"
#include "cli/interrupt.h"
#include "cli/text_file.h"

namespace khipu {
namespace {

constexpr size_t kMaxLineBytes = 16 * kMiB;

class PlainReader : public LineReader {
 public:
  std::optional<std::string> read_line(const std::string& prompt) override {
    if (from_terminal_) std::fputs(prompt.c_str(), stderr);
    std::string line;
    while (!line.ends_with('\n')) {
      const std::optional<char> byte = read_input_byte();
      if (!byte) break;
      if (line.size() == kMaxLineBytes) fail("a line of input is longer than {}", format_bytes(kMaxLineBytes));
      line += *byte;
    }
    if (from_terminal_ && !line.ends_with('\n')) std::fputc('\n', stderr);
    if (take_interrupt() || line.empty()) return std::nullopt;
    return clean_text(line);
  }

 private:
  bool from_terminal_ = isatty(STDIN_FILENO) != 0;
};

}  // namespace

std::unique_ptr<LineReader> make_plain_reader() { return std::make_unique<PlainReader>(); }

}  // namespace khipu
