// The models in Hugging Face's cache, whoever downloaded them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace khipu {

struct Download {
  enum class Kind { kGguf, kCheckpoint, kPartial };
  Kind kind = Kind::kGguf;
  std::string repository;
  std::string quant;           // of a GGUF model
  std::filesystem::path path;  // the newest copy: a first shard, or a folder
  uint64_t bytes = 0;          // of all its copies
  std::vector<std::filesystem::path> files;
};

// For each repository: its GGUF models, its safetensors checkpoint, and its unfinished files together.
std::vector<Download> list_downloads();

// Blobs that another file still uses are kept.
void remove_download(const Download& download);
void remove_repository(const std::string& repository);

}  // namespace khipu
