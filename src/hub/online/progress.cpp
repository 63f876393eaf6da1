#include "hub/online/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/bytes.h"
#include "base/files.h"
#include "base/log.h"

namespace khipu {
namespace {

constexpr std::chrono::milliseconds kBetweenBars{100};
constexpr std::chrono::milliseconds kBetweenLines{10'000};
constexpr const char* kEraseLine = "\r\x1b[K";

int terminal_columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string name, uint64_t done, uint64_t total)
    : name_(std::move(name)),
      first_(done),
      total_(total),
      on_terminal_(logs(LogLevel::kInfo) && isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb") {
  log_info("downloading {} ({}){}", name_, format_bytes(total), done == 0 ? "" : ", resuming at " + format_bytes(done));
}

Progress::~Progress() {
  if (on_terminal_) std::fputs(kEraseLine, stderr);
}

void Progress::update(uint64_t done) {
  const Clock::time_point now = Clock::now();
  if (now - shown_ < (on_terminal_ ? kBetweenBars : kBetweenLines)) return;
  shown_ = now;
  if (done <= first_) first_ = 0;  // it started again
  const double share = static_cast<double>(done) / static_cast<double>(total_);
  const double rate = static_cast<double>(done - first_) / std::chrono::duration<double>(now - started_).count();
  const auto seconds_left = static_cast<int64_t>(static_cast<double>(total_ - done) / std::max(rate, 1.0));
  const std::string figures =
      fmt::format("{:3.0f}%  {} of {}  {}/s  {}:{:02} left", 100 * share, format_bytes(done), format_bytes(total_),
                  format_bytes(static_cast<uint64_t>(rate)), seconds_left / 60, seconds_left % 60);
  if (!on_terminal_) return log_info("{}: {}", name_, figures);

  // The line must not wrap, or the next one would not replace it.
  constexpr int kFiguresColumns = 58;
  const int columns = terminal_columns();
  const int width = std::clamp(columns - kFiguresColumns, 5, 40);
  const std::string line =
      fmt::format("[{:<{}}] {}", std::string(static_cast<size_t>(share * width), '='), width, figures);
  std::fputs((kEraseLine + line.substr(0, columns - 1)).c_str(), stderr);
}

}  // namespace khipu
