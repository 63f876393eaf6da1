// Brings a model in the cache up to the hub's newest commit.
#pragma once

#include <filesystem>

#include "base/error.h"
#include "hub/cache.h"
#include "hub/hub.h"

namespace khipu {

// No answer came, or none in time.
class HubUnreachable : public Error {
 public:
  using Error::Error;
};

// Returns the path as fetch_model does. If `hurried`, the hub has a fraction of a second to list its files.
std::filesystem::path update_model(const RepositoryCache& cache, const HubRequest& request, bool hurried);

}  // namespace khipu
