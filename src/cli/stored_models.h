// The models that this machine has: downloads, imports, and those in a folder.
#pragma once

#include <functional>
#include <map>

#include "cli/model_source.h"

namespace khipu {

// A download or an import.
struct StoredModel {
  std::string origin;  // a repository, or the name of a checkpoint's folder
  std::string quant;
  std::string kind;
  uint64_t bytes = 0;
  std::filesystem::path path;
  std::function<void()> remove;

  std::string name() const { return quant.empty() ? origin : origin + ':' + quant; }
};

std::vector<StoredModel> stored_models();

// All that can be run without a download, by name. The folder may be empty, for none. In it, a model is a GGUF file, or
// a folder with one or with a checkpoint.
std::map<std::string, ModelSource> runnable_models(const std::filesystem::path& folder);

}  // namespace khipu
