// A checkpoint's config.json.
#pragma once

#include <filesystem>

#include "formats/metadata.h"

namespace khipu {

// The keys of nested objects are joined with dots ("rope_scaling.factor"), and an object's own key is `true`. Null and
// {} become an empty array, which Settings takes as absent.
Metadata read_config(const std::filesystem::path& path);

}  // namespace khipu
