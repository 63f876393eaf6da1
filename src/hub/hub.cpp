#include "hub/hub.h"

#include <strings.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "hub/cache.h"
#include "hub/choice.h"
#include "hub/online/update.h"

namespace khipu {

namespace fs = std::filesystem;

namespace {

bool offline_by_environment() {
  const std::string value = environment("HF_HUB_OFFLINE");
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(word, value.c_str()) == 0; });
}

struct Cached {
  std::optional<fs::path> path;
  std::string obstacle;  // why there is no path, if the repository has files in the cache
  // False if the hub is known to offer a better answer, such as Q4_K_M where only Q2_K was downloaded.
  bool first_choice = false;
  bool guessed = false;  // the hub's list of files is not known, and the request leaves the choice open
};

// Throws unless the snapshot has the whole model. `known` is the hub's listing of some commit.
Choice choose_whole(const Listing& snapshot, const std::optional<Listing>& known, const RepositoryCache& cache,
                    const HubRequest& request) {
  Choice choice = choose_model(snapshot, request);
  std::vector<std::string> paths = choice.companions;
  paths.push_back(choice.model);
  for (const std::string& path : weight_files(choice, cache.snapshot(snapshot.commit))) paths.push_back(path);
  for (const std::string& path : paths) {
    const RepositoryFile* file = snapshot.find(path);
    if (file == nullptr) fail("{} lacks {}", request.repository, path);
    const RepositoryFile* listed = known && known->commit == snapshot.commit ? known->find(path) : nullptr;
    if (listed != nullptr && listed->bytes != file->bytes)
      fail("{} of {} has the wrong size", path, request.repository);
  }
  return choice;
}

bool is_first_choice(const Choice& choice, const Listing& known, const HubRequest& request) {
  try {
    return choose_model(known, request).model == choice.model;
  } catch (const Error&) {
    return true;  // the hub no longer has it
  }
}

Cached find_cached(const RepositoryCache& cache, const HubRequest& request) {
  const std::optional<Listing> known = cache.saved_listing();
  Cached best;
  for (const Listing& snapshot : cache.snapshots()) {
    try {
      const Choice choice = choose_whole(snapshot, known, cache, request);
      const fs::path path = cache.snapshot(snapshot.commit) / choice.model;
      if (!known) return {.path = path, .first_choice = true, .guessed = request.quant.empty() && request.file.empty()};
      if (is_first_choice(choice, *known, request)) return {.path = path, .first_choice = true};
      if (!best.path) best.path = path;
    } catch (const Error& error) {
      if (best.obstacle.empty()) best.obstacle = error.what();
    }
  }
  return best;
}

}  // namespace

HubRequest parse_hub_request(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_quant = colon != std::string_view::npos && text.find('/', colon) == std::string_view::npos;
  if (!has_quant) return {.repository = std::string(text)};
  return {.repository = std::string(text.substr(0, colon)), .quant = std::string(text.substr(colon + 1))};
}

fs::path fetch_model(const HubRequest& request) {
  const RepositoryCache cache(request.repository);
  const Cached cached = find_cached(cache, request);
  const bool offline = request.offline || offline_by_environment();
  if constexpr (KHIPU_HUB) {
    try {
      if (!offline) return update_model(cache, request, /*hurried=*/cached.first_choice);
    } catch (const std::runtime_error& error) {
      if (!cached.path) throw;
      const bool unreachable = dynamic_cast<const HubUnreachable*>(&error) != nullptr;
      log_line(unreachable && cached.first_choice && !cached.guessed ? LogLevel::kDebug : LogLevel::kWarning,
               fmt::format("using {} from the cache: {}", cached.path->filename().string(), error.what()));
    }
  }
  if (cached.path) return *cached.path;
  const char* reason = !offline          ? "this build cannot download (KHIPU_HUB=OFF)"
                       : request.offline ? "--offline forbids downloads"
                                         : "HF_HUB_OFFLINE forbids downloads";
  if (cached.obstacle.empty()) fail("{}, and {} is not in {}", reason, request.repository, hub_cache_folder().string());
  fail("{}, and the cache's copy of {}", reason, cached.obstacle);
}

}  // namespace khipu
