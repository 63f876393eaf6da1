// Runs a family's mapping, and writes the GGUF file.
#pragma once

#include <filesystem>

#include "formats/safetensors.h"
#include "models/import.h"

namespace khipu {

// The key under which an import records where it came from.
inline constexpr const char* kImportSourceKey = "khipu.import.source";

struct Checkpoint {
  std::filesystem::path path;    // as the user named it, made absolute
  std::filesystem::path folder;  // where config.json and the tokenizer are
  Safetensors weights;
};

// `target` appears whole or not at all, and only if the loader accepts it. `options.name` must be set.
void convert_checkpoint(const Checkpoint& checkpoint, const ImportOptions& options,
                        const std::filesystem::path& target);

}  // namespace khipu
