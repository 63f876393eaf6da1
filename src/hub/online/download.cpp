#include "hub/online/download.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <span>

#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "hub/online/progress.h"

namespace khipu {

namespace fs = std::filesystem;

namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File open_to_append(const fs::path& path) {
  fs::create_directories(path.parent_path());
  File file(std::fopen(path.c_str(), "a+be"), std::fclose);
  if (!file) fail("cannot write {}: {}", path.string(), errno_text());
  return file;
}

// The lock lasts until the file is closed. Where the file system has no locks, the checksum still guards the blob.
File lock(const fs::path& path, const std::string& name) {
  for (;;) {
    File file = open_to_append(path);
    const int descriptor = fileno(file.get());
    fchmod(descriptor, 0664);  // as Hugging Face's client does, for caches that a group shares
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log_info("waiting for another process that is downloading {}", name);
      flock(descriptor, LOCK_EX);
    }
    // Some clients delete the lock file as they release it, and a lock on that file keeps nobody out.
    struct stat status = {};
    if (fstat(descriptor, &status) != 0 || status.st_nlink > 0) return file;
  }
}

// The bytes of a blob that have arrived, and their running checksum.
class PartialBlob {
 public:
  PartialBlob(fs::path path, const RepositoryFile& file)
      : path_(std::move(path)), expected_(file), file_(open_to_append(path_)) {
    start_checksum();
    std::vector<char> piece(kMiB);
    while (const size_t count = std::fread(piece.data(), 1, piece.size(), file_.get())) add({piece.data(), count});
    if (size_ > expected_.bytes) clear();
  }

  uint64_t size() const { return size_; }

  void append(std::string_view bytes) {
    check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() && std::fflush(file_.get()) == 0);
    add(bytes);
  }

  void clear() {
    check(ftruncate(fileno(file_.get()), 0) == 0);
    start_checksum();
  }

  std::string finish_checksum() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
    unsigned length = 0;
    EVP_DigestFinal_ex(checksum_.get(), digest.data(), &length);
    return fmt::format("{:02x}", fmt::join(std::span(digest).first(length), ""));
  }

  void move_to(const fs::path& blob) {
    check(fsync(fileno(file_.get())) == 0);
    fs::rename(path_, blob);
  }

  void discard() { fs::remove(path_); }

 private:
  void start_checksum() {
    const bool git = expected_.hash.size() == kSha1Digits;
    if (!checksum_ || EVP_DigestInit_ex(checksum_.get(), git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
      fail("OpenSSL cannot compute the checksum of {}", expected_.path);
    }
    if (git) add(fmt::format("blob {}{}", expected_.bytes, '\0'));
    size_ = 0;
  }

  void add(std::string_view bytes) {
    EVP_DigestUpdate(checksum_.get(), bytes.data(), bytes.size());
    size_ += bytes.size();
  }

  void check(bool written) const {
    if (!written) fail("cannot write {}: {}", path_.string(), errno_text());
  }

  fs::path path_;
  const RepositoryFile& expected_;
  File file_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> checksum_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  uint64_t size_ = 0;
};

void receive_rest(Remote& remote, const std::string& commit, const RepositoryFile& file, PartialBlob& partial) {
  Progress progress(file.path, partial.size(), file.bytes);
  remote.read(commit, file, partial.size(), [&](std::string_view bytes, uint64_t place) {
    if (place != partial.size()) partial.clear();  // the server cannot resume
    if (bytes.size() > file.bytes - partial.size()) {
      partial.discard();
      fail("{} of {} is longer than the {} bytes that the hub lists", file.path, remote.repository(), file.bytes);
    }
    partial.append(bytes);
    progress.update(partial.size());
  });
}

void download_blob(Remote& remote, const std::string& commit, const RepositoryFile& file, const fs::path& blob) {
  PartialBlob partial(blob.string() + ".incomplete", file);
  const uint64_t available = fs::space(blob.parent_path()).available;
  if (file.bytes - partial.size() > available) {
    fail("{} needs {} more, but {} has {} free: make room, or set HF_HOME to a folder on another disk", file.path,
         format_bytes(file.bytes - partial.size()), blob.parent_path().string(), format_bytes(available));
  }
  for (;;) {
    const bool resumed = partial.size() > 0;
    receive_rest(remote, commit, file, partial);
    const std::string checksum = partial.finish_checksum();
    if (checksum == file.hash) return partial.move_to(blob);
    if (!resumed) {
      partial.discard();
      fail("{} of {} arrived damaged: its checksum is {}, and the hub lists {}. Try again", file.path,
           remote.repository(), checksum, file.hash);
    }
    log_warning("the part of {} from an earlier run was damaged: starting again", file.path);
    partial.clear();
  }
}

}  // namespace

void download_file(Remote& remote, const RepositoryCache& cache, const std::string& commit,
                   const RepositoryFile& file) {
  if (cache.holds(commit, file)) return;
  if (file.hash.empty()) remote.fail_gated();
  const File held = lock(cache.locks() / (file.hash + ".lock"), file.path);
  if (cache.holds(commit, file)) return;
  const fs::path blob = cache.blobs() / file.hash;
  if (!has_size(blob, file.bytes)) download_blob(remote, commit, file, blob);
  cache.link(commit, file);
}

}  // namespace khipu
