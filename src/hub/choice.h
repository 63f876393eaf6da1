// Which files of a repository make up the model that a request asks for. GGUF files are picked as llama.cpp picks them.
#pragma once

#include <string>
#include <vector>

#include "hub/hub.h"
#include "hub/listing.h"

namespace khipu {

struct Choice {
  // The first GGUF shard, a .safetensors file, or the index of several.
  std::string model;
  // The other shards of a GGUF model, or a checkpoint's configuration and tokenizer.
  std::vector<std::string> companions;

  bool is_index() const { return model.ends_with(".safetensors.index.json"); }
  bool is_checkpoint() const { return is_index() || model.ends_with(".safetensors"); }
};

// The Error says what is missing, and lists what is there.
Choice choose_model(const Listing& listing, const HubRequest& request);

// The files that the choice's index names, which must be in the folder `snapshot`. None if it has no index.
std::vector<std::string> weight_files(const Choice& choice, const std::filesystem::path& snapshot);

// The parts of "Q4_K_M/big-Q4_K_M-00002-of-00003.gguf".
struct GgufName {
  std::string stem;  // "Q4_K_M/big-Q4_K_M"
  int shard = 1;
  int shards = 1;

  explicit GgufName(std::string_view path);
  std::string quant() const;  // the stem's last word, in capitals
};

}  // namespace khipu
