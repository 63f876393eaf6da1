// Safetensors checkpoints become GGUF files in the cache folder, once, so that models have one loader.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "models/quantize_mix.h"

namespace khipu {

struct ImportOptions {
  FileType file_type = FileType::kQ8_0;
  std::string name;  // for people, such as a hub repo's; empty for the folder's name
  int threads = 0;   // 0: default_thread_count()
};

// Whether `path` is something to import rather than a GGUF file: a folder, *.safetensors or *.safetensors.index.json.
bool is_checkpoint(const std::filesystem::path& path);

// The GGUF file for a checkpoint, under imports_folder(). It is made unless it exists, with a progress line on stderr.
// A change to any source file gives a new one, which replaces the old. Several processes may call this at once.
std::filesystem::path import_checkpoint(const std::filesystem::path& checkpoint, const ImportOptions& options = {});

std::filesystem::path imports_folder();

struct ImportedModel {
  std::filesystem::path path;    // the GGUF file
  std::filesystem::path source;  // the checkpoint, absolute; it may be gone. Empty if the GGUF file is damaged
  std::string name;
  std::string file_type;  // "Q8_0"
  uint64_t bytes = 0;
};

// Sorted by path.
std::vector<ImportedModel> list_imports();
void remove_import(const ImportedModel& model);

}  // namespace khipu
