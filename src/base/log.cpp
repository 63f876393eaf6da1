#include "base/log.h"

#include <atomic>
#include <cstdio>

namespace khipu {
namespace {

std::atomic<LogLevel> lowest_level = LogLevel::kInfo;

}  // namespace

void set_log_level(LogLevel level) { lowest_level = level; }

bool logs(LogLevel level) { return level >= lowest_level; }

void log_line(LogLevel level, std::string_view text) {
  if (!logs(level)) return;
  const char* prefix = level == LogLevel::kError ? "error: " : level == LogLevel::kWarning ? "warning: " : "";
  const std::string line = fmt::format("{}{}\n", prefix, text);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace khipu
