#include "hub/online/update.h"

#include <algorithm>

#include "hub/choice.h"
#include "hub/online/download.h"
#include "hub/online/remote.h"

namespace khipu {
namespace {

// Leaves most of a second for loading the model and its first token.
constexpr std::chrono::milliseconds kHurriedListing{400};

Listing newest_listing(Remote& remote, const RepositoryCache& cache, bool hurried) {
  Deadline deadline;
  if (hurried) deadline = std::chrono::steady_clock::now() + kHurriedListing;
  const std::string commit = remote.newest_commit(deadline);
  std::optional<Listing> saved = cache.saved_listing();
  const auto withheld = [](const RepositoryFile& file) { return file.hash.empty(); };
  if (saved && saved->commit == commit && std::ranges::none_of(saved->files, withheld)) return *saved;
  return {commit, remote.list_files(commit, deadline)};
}

}  // namespace

std::filesystem::path update_model(const RepositoryCache& cache, const HubRequest& request, bool hurried) {
  Remote remote(request.repository, request.token);
  const Listing listing = newest_listing(remote, cache, hurried);
  const Choice choice = choose_model(listing, request);
  const std::filesystem::path snapshot = cache.snapshot(listing.commit);
  const auto download = [&](const std::string& path) {
    const RepositoryFile* file = listing.find(path);
    if (file == nullptr) fail("{} lacks {}, which {} names", request.repository, path, choice.model);
    download_file(remote, cache, listing.commit, *file);
  };

  // The model comes after its companions, so that a snapshot that has it also has the optional ones.
  for (const std::string& path : choice.companions) download(path);
  if (choice.is_checkpoint() && request.check_checkpoint) {
    request.check_checkpoint((snapshot / choice.model).parent_path());
  }
  download(choice.model);
  for (const std::string& path : weight_files(choice, snapshot)) download(path);
  cache.save_listing(listing);
  return snapshot / choice.model;
}

}  // namespace khipu
