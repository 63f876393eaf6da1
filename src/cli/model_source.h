// Which model a command works on: -m or -hf, downloaded and imported as needed.
#pragma once

#include <filesystem>
#include <string>

#include "cli/flags.h"

namespace khipu {

struct ModelSource {
  std::filesystem::path path;  // a GGUF file, a checkpoint folder or a .safetensors file
  std::string repository;      // user/repo[:quant]
  std::string repository_file;
  std::string token;
  bool offline = false;
  std::string import_type;  // empty for the default
};

void add_model_source_flags(Flags& flags, ModelSource& source);

// The GGUF file to open: of a split model, its first shard.
std::filesystem::path resolve_model(const ModelSource& source);

}  // namespace khipu
