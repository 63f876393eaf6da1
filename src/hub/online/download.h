// One file, from the hub into the cache.
#pragma once

#include "hub/cache.h"
#include "hub/online/remote.h"

namespace khipu {

// Does nothing if the snapshot has the file. Otherwise it resumes what an earlier run left, and the file appears only
// once its checksum is right.
void download_file(Remote& remote, const RepositoryCache& cache, const std::string& commit, const RepositoryFile& file);

}  // namespace khipu
