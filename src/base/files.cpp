#include "base/files.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/error.h"

namespace khipu {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path, size_t max_bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail("cannot open {}: {}", path.string(), errno_text());
  std::string text;
  std::array<char, 64 * kKiB> chunk;
  while (!std::feof(file.get()) && !std::ferror(file.get())) {
    const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (text.size() + count > max_bytes) fail("{} is over the limit of {}", path.string(), format_bytes(max_bytes));
    text.append(chunk.data(), count);
  }
  if (std::ferror(file.get())) fail("cannot read {}: {}", path.string(), errno_text());
  return text;
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  static std::atomic<int> serial = 0;
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (fs::is_regular_file(status)) path_ = fs::canonical(path_);  // replace a link's target, not the link
  if (fs::is_regular_file(status) || !fs::exists(status)) {
    partial_ = fmt::format("{}.{}-{}.partial", path_.string(), getpid(), serial++);
  }
  file_ = std::fopen((partial_.empty() ? path_ : partial_).c_str(), "wbe");
  if (file_ == nullptr) fail("cannot write {}: {}", path_.string(), errno_text());
  // A private file stays private. Some file systems have no permissions, and that is no reason to fail.
  if (fs::is_regular_file(status)) fs::permissions(partial_, status.permissions(), ignored);
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!partial_.empty()) std::remove(partial_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), bytes.size(), 1, file_) != 1) fail("cannot write {}: {}", path_.string(), errno_text());
  size_ += bytes.size();
}

void OutputFile::commit() {
  const bool in_place = partial_.empty();
  const bool written = std::fflush(file_) == 0 && (in_place || fsync(fileno(file_)) == 0) &&
                       std::fclose(std::exchange(file_, nullptr)) == 0 &&
                       (in_place || std::rename(partial_.c_str(), path_.c_str()) == 0);
  if (!written) fail("cannot write {}: {}", path_.string(), errno_text());
  partial_.clear();
}

fs::path cache_folder() {
  const std::string chosen = environment("KHIPU_CACHE");
  return chosen.empty() ? user_cache_folder() / "khipu" : fs::path(chosen);
}

fs::path user_cache_folder() {
  if (std::string xdg = environment("XDG_CACHE_HOME"); !xdg.empty()) return xdg;
  const std::string home = environment("HOME");
  if (home.empty()) fail("cannot find a cache folder: set HOME or XDG_CACHE_HOME");
  return fs::path(home) / ".cache";
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace khipu
