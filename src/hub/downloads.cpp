#include "hub/downloads.h"

#include <algorithm>
#include <map>
#include <set>

#include "hub/cache.h"
#include "hub/choice.h"

namespace khipu {

namespace fs = std::filesystem;

namespace {

// Files of several snapshots may share a blob.
uint64_t distinct_bytes(const std::vector<fs::path>& files) {
  std::set<fs::path> seen;
  uint64_t bytes = 0;
  for (const fs::path& file : files) {
    if (seen.insert(fs::canonical(file)).second) bytes += fs::file_size(file);
  }
  return bytes;
}

std::vector<Download> downloads_of(const std::string& repository) {
  const RepositoryCache cache(repository);
  std::map<std::string, Download> models;  // by the stem of their files' names
  Download checkpoint{Download::Kind::kCheckpoint, repository};
  for (const Listing& snapshot : cache.snapshots()) {
    for (const RepositoryFile& file : snapshot.files) {
      const fs::path path = cache.snapshot(snapshot.commit) / file.path;
      if (path.extension() == ".gguf") {
        const GgufName name(file.path);
        const Download first{Download::Kind::kGguf, repository, name.quant(), path};
        models.try_emplace(name.stem, first).first->second.files.push_back(path);
      } else {
        checkpoint.files.push_back(path);
        // The outermost folder with weights: sentence-transformers' dense layers lie within their model's.
        const bool is_outer = checkpoint.path.empty() || checkpoint.path.parent_path() == path.parent_path();
        if (is_outer && path.extension() == ".safetensors") checkpoint.path = path.parent_path();
      }
    }
  }
  Download partial{Download::Kind::kPartial, repository, "", cache.blobs()};
  std::error_code no_blobs;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache.blobs(), no_blobs)) {
    if (entry.path().extension() == ".incomplete" && entry.is_regular_file()) partial.files.push_back(entry.path());
  }

  std::vector<Download> downloads;
  downloads.reserve(models.size());
  for (auto& [stem, model] : models) downloads.push_back(std::move(model));
  if (!checkpoint.path.empty()) downloads.push_back(checkpoint);
  if (!partial.files.empty()) downloads.push_back(partial);
  for (Download& download : downloads) download.bytes = distinct_bytes(download.files);
  return downloads;
}

// The name of the blob that a snapshot's file links to. Empty if it is no link.
fs::path blob_name(const fs::path& file) {
  std::error_code no_link;
  return fs::read_symlink(file, no_link).filename();
}

}  // namespace

std::vector<Download> list_downloads() {
  std::vector<Download> downloads;
  for (const std::string& repository : cached_repositories()) {
    std::ranges::move(downloads_of(repository), std::back_inserter(downloads));
  }
  return downloads;
}

void remove_download(const Download& download) {
  const RepositoryCache cache(download.repository);
  std::set<fs::path> unused_blobs;
  for (const fs::path& file : download.files) {
    if (const fs::path blob = blob_name(file); !blob.empty()) unused_blobs.insert(blob);
    fs::remove(file);
  }
  for (const Listing& snapshot : cache.snapshots()) {
    for (const RepositoryFile& file : snapshot.files) {
      unused_blobs.erase(blob_name(cache.snapshot(snapshot.commit) / file.path));
    }
  }
  for (const fs::path& blob : unused_blobs) fs::remove(cache.blobs() / blob);
}

void remove_repository(const std::string& repository) { fs::remove_all(RepositoryCache(repository).folder()); }

}  // namespace khipu
