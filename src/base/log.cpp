#include "base/log.h"

#include <atomic>
#include <cstdio>
#include <mutex>

#include "base/log_sink.h"

namespace khipu {
namespace {

std::atomic<LogLevel> lowest_level = LogLevel::kInfo;
std::mutex sink_mutex;
LogSink chosen_sink;

}  // namespace

void set_log_level(LogLevel level) { lowest_level = level; }

bool logs(LogLevel level) { return level >= lowest_level; }

void set_log_sink(LogSink sink) {
  const std::lock_guard lock(sink_mutex);
  chosen_sink = std::move(sink);
}

bool has_log_sink() {
  const std::lock_guard lock(sink_mutex);
  return chosen_sink != nullptr;
}

void log_line(LogLevel level, std::string_view text) {
  if (!logs(level)) return;
  const std::lock_guard lock(sink_mutex);
  if (chosen_sink) return chosen_sink(level, std::string(text));
  print_log_line(stderr, level, text);
}

void print_log_line(std::FILE* stream, LogLevel level, std::string_view text) {
  const char* prefix = level == LogLevel::kError ? "error: " : level == LogLevel::kWarning ? "warning: " : "";
  const std::string line = fmt::format("{}{}\n", prefix, text);
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fflush(stream);
}

}  // namespace khipu
