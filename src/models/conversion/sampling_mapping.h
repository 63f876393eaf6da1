// How a checkpoint's publisher would have it sampled.
#pragma once

#include <filesystem>

#include "formats/metadata.h"

namespace khipu {

// From generation_config.json, if there is one, to the `general.sampling.*` keys that llama.cpp's converter writes.
void map_sampling_advice(const std::filesystem::path& folder, Metadata& metadata);

}  // namespace khipu
