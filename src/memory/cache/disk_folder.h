// The disk cache's folder: the index, a file for each entry, and the limits on both. It knows nothing of models.
#pragma once

#include <cstdio>

#include "base/bytes.h"
#include "memory/cache/disk_index.h"

namespace khipu {

struct DiskLimits {
  uint64_t bytes = 20 * kGiB;
  uint64_t bytes_per_day = 50 * kGiB;  // written, to spare the drive
  int days = 14;                       // since an entry's last use
};

// An entry's contents pass through one of these, in pieces.
using Transfer = std::function<void(std::span<std::byte>)>;
using Contents = std::function<void(const Transfer&)>;

// For one thread. Every call may throw an Error.
class DiskFolder {
 public:
  // Under cache_folder().
  static std::filesystem::path default_path();
  // Makes it if need be, for its owner alone, and empties it if its index is damaged.
  DiskFolder(const std::filesystem::path& path, const DiskLimits& limits);
  // The next opening finds no entries.
  static void discard(const std::filesystem::path& path);

  DiskIndex& index() { return *index_; }
  static int64_t now();

  // Within a write of the index. It evicts entries last used before `since`, so touch the parent first.
  // `seed` goes into the checksum. If there is no room it throws, and the write must be given up.
  int64_t add(const EntryKey& key, size_t bytes, uint64_t seed, const Contents& contents, int64_t since);
  // Throws unless the contents are what was added with this seed.
  void read(const DiskEntry& entry, uint64_t seed, const Contents& contents) const;
  // Both within a write of the index.
  void remove(int64_t id);
  void expire();

 private:
  std::filesystem::path file_of(int64_t id) const;
  void delete_files(std::span<const int64_t> ids) const;
  void make_room(int64_t bytes, int64_t since);

  std::filesystem::path path_;
  DiskLimits limits_;
  std::unique_ptr<DiskIndex> index_;
};

}  // namespace khipu
