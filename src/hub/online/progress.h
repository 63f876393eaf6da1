// How far a download has come, on stderr: a bar on a terminal, and elsewhere a line now and then.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace khipu {

class Progress {
 public:
  Progress(std::string name, uint64_t done, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();  // erases the bar

  void update(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string name_;
  uint64_t first_;
  uint64_t total_;
  bool on_terminal_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace khipu
