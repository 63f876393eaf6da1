// Reading and writing whole files. Every Error names the path.
#pragma once

#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace khipu {

// Also reads pipes, such as /dev/stdin. Refuses more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes = kGiB);

// A file that appears under its name whole, at commit(), or not at all. A device or a pipe is written in place.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  uint64_t size() const { return size_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;  // empty once committed, and when writing in place
  std::FILE* file_ = nullptr;
  uint64_t size_ = 0;
};

// KHIPU_CACHE, else $XDG_CACHE_HOME/khipu, else ~/.cache/khipu. It may not exist yet.
std::filesystem::path cache_folder();

// $XDG_CACHE_HOME, else ~/.cache.
std::filesystem::path user_cache_folder();

// Empty when the variable is not set.
std::string environment(const char* name);

}  // namespace khipu
