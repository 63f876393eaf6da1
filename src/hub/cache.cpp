#include "hub/cache.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace khipu {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kFolderPrefix = "models--";
constexpr const char* kListingName = "khipu-listing.json";

std::string folder_name(std::string repository) {
  return std::string(kFolderPrefix) + repository.replace(repository.find('/'), 1, "--");
}

void write_if_changed(const fs::path& path, const std::string& text) {
  if (has_size(path, text.size()) && read_file(path) == text) return;
  fs::create_directories(path.parent_path());
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace

fs::path hub_home_folder() {
  const std::string home = environment("HF_HOME");
  return home.empty() ? user_cache_folder() / "huggingface" : fs::path(home);
}

fs::path hub_cache_folder() {
  for (const char* variable : {"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const std::string folder = environment(variable); !folder.empty()) return fs::absolute(folder);
  }
  return fs::absolute(hub_home_folder() / "hub");
}

bool is_repository_name(std::string_view name) {
  const auto is_part = [](std::string_view part) {
    const auto in_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    return !part.empty() && in_word(part.front()) && in_word(part.back()) && part.find("--") == std::string::npos &&
           std::ranges::all_of(part, [&](char letter) { return in_word(letter) || letter == '-' || letter == '.'; });
  };
  const size_t slash = name.find('/');
  return slash != std::string::npos && is_part(name.substr(0, slash)) && is_part(name.substr(slash + 1));
}

std::vector<std::string> cached_repositories() {
  std::vector<std::string> repositories;
  if (!fs::exists(hub_cache_folder())) return repositories;
  for (const fs::directory_entry& entry : fs::directory_iterator(hub_cache_folder())) {
    std::string name = entry.path().filename();
    if (!name.starts_with(kFolderPrefix) || !entry.is_directory()) continue;
    name.erase(0, kFolderPrefix.size());
    if (const size_t dashes = name.find("--"); dashes != std::string::npos) name.replace(dashes, 2, "/");
    if (is_repository_name(name)) repositories.push_back(name);
  }
  std::sort(repositories.begin(), repositories.end());
  return repositories;
}

bool has_size(const fs::path& path, uint64_t bytes) {
  std::error_code error;
  return fs::file_size(path, error) == bytes && !error;
}

RepositoryCache::RepositoryCache(const std::string& repository) {
  if (!is_repository_name(repository)) {
    fail("\"{}\" is not a repository's name: expected USER/REPO, such as openai-community/gpt2", repository);
  }
  folder_ = hub_cache_folder() / folder_name(repository);
  locks_ = hub_cache_folder() / ".locks" / folder_name(repository);
}

std::string RepositoryCache::main_commit() const {
  const fs::path path = folder_ / "refs" / "main";
  return fs::is_regular_file(path) ? read_file(path, kMiB).substr(0, kSha1Digits) : "";
}

std::vector<Listing> RepositoryCache::snapshots() const {
  std::vector<Listing> listings;
  if (!fs::is_directory(folder_ / "snapshots")) return listings;
  const std::string main = main_commit();
  std::vector<std::tuple<bool, fs::file_time_type, std::string>> order;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "snapshots")) {
    const std::string commit = entry.path().filename();
    if (entry.is_directory()) order.emplace_back(commit == main, entry.last_write_time(), commit);
  }
  std::sort(order.rbegin(), order.rend());
  for (const auto& ranked : order) {
    Listing& listing = listings.emplace_back(Listing{std::get<std::string>(ranked)});
    const fs::path root = snapshot(listing.commit);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
      if (entry.is_regular_file()) listing.files.push_back({entry.path().lexically_relative(root), entry.file_size()});
    }
    std::ranges::sort(listing.files, {}, &RepositoryFile::path);
  }
  return listings;
}

bool RepositoryCache::holds(const std::string& commit, const RepositoryFile& file) const {
  return has_size(snapshot(commit) / file.path, file.bytes);
}

void RepositoryCache::link(const std::string& commit, const RepositoryFile& file) const {
  const fs::path place = snapshot(commit) / file.path;
  const fs::path blob = blobs() / file.hash;
  fs::create_directories(place.parent_path());
  fs::remove(place);  // a link whose blob was deleted, or a copy that was cut short
  std::error_code no_links;
  fs::create_symlink(blob.lexically_relative(place.parent_path()), place, no_links);
  if (no_links) fs::rename(blob, place);
}

std::optional<Listing> RepositoryCache::saved_listing() const {
  try {
    return read_listing(folder_ / kListingName);
  } catch (const Error& error) {
    log_debug("no saved listing: {}", error.what());
    return std::nullopt;
  }
}

void RepositoryCache::save_listing(const Listing& listing) const {
  try {
    write_if_changed(folder_ / "refs" / "main", listing.commit);
    write_if_changed(folder_ / kListingName, listing_text(listing));
  } catch (const std::runtime_error& error) {
    log_debug("the listing is not saved: {}", error.what());
  }
}

}  // namespace khipu
