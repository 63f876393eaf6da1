// Where the log goes, for a program that has its own.
#pragma once

#include <cstdio>
#include <functional>
#include <string>

#include "base/log.h"

namespace khipu {

// Gets one line at a time, with no prefix and no line end.
using LogSink = std::function<void(LogLevel, const std::string&)>;

// Waits for a line in progress. An empty sink means stderr.
void set_log_sink(LogSink sink);
bool has_log_sink();

// With its prefix and line end, as it goes to stderr without a sink.
void print_log_line(std::FILE* stream, LogLevel level, std::string_view text);

}  // namespace khipu
