// What a repository holds. Everything here comes from a server, and is checked before it becomes part of a path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khipu {

struct RepositoryFile {
  std::string path;  // relative, and cannot leave its folder
  uint64_t bytes = 0;
  // SHA-256 of a large file, else git's SHA-1. Empty if the hub withholds it, as it does for a gated repository.
  std::string hash;
};

struct Listing {
  std::string commit;
  std::vector<RepositoryFile> files;

  const RepositoryFile* find(std::string_view path) const;  // null if there is none
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

bool is_hash(std::string_view text, size_t digits);

// The answers of the hub's `revision` and `tree` routes. Entries whose paths are not safe are left out.
std::string parse_commit(std::string_view answer, const std::string& source);
std::vector<RepositoryFile> parse_tree(std::string_view answer, const std::string& source);

// A listing as the cache keeps it.
std::string listing_text(const Listing& listing);
Listing read_listing(const std::filesystem::path& path);

// The files that a *.safetensors.index.json names, relative to its folder.
std::vector<std::string> read_weight_files(const std::filesystem::path& index);

}  // namespace khipu
