// Hugging Face's cache layout. Under hub_cache_folder():
//
//   models--USER--REPO/blobs/HASH                a file's bytes; HASH.incomplete while they arrive
//   models--USER--REPO/snapshots/COMMIT/PATH     a relative link to a blob, or the file itself where links fail
//   models--USER--REPO/refs/main                 the newest commit
//   models--USER--REPO/khipu-listing.json        our own: all files of that commit, also those not downloaded
//   .locks/models--USER--REPO/HASH.lock          held with flock by whoever writes the blob
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/listing.h"

namespace khipu {

// HF_HOME, else huggingface/ in the user's cache folder.
std::filesystem::path hub_home_folder();
std::filesystem::path hub_cache_folder();

bool is_repository_name(std::string_view name);

// Those that have a folder in the cache, sorted.
std::vector<std::string> cached_repositories();

class RepositoryCache {
 public:
  explicit RepositoryCache(const std::string& repository);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path blobs() const { return folder_ / "blobs"; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  const std::filesystem::path& locks() const { return locks_; }

  // The files that each snapshot has on disk, without hashes. That of refs/main comes first, then the newest.
  std::vector<Listing> snapshots() const;

  // Whether the snapshot has the file, at its full size.
  bool holds(const std::string& commit, const RepositoryFile& file) const;
  // Puts a file whose blob is complete into the snapshot.
  void link(const std::string& commit, const RepositoryFile& file) const;

  std::optional<Listing> saved_listing() const;
  // Makes this the newest commit. A cache that cannot be written is left as it is.
  void save_listing(const Listing& listing) const;

 private:
  std::string main_commit() const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Whether a regular file is there, with exactly this size.
bool has_size(const std::filesystem::path& path, uint64_t bytes);

}  // namespace khipu
