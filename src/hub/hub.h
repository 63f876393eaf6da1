// Models from Hugging Face, in the cache that its own tools and llama.cpp use. Only online/ touches the network.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace khipu {

struct HubRequest {
  std::string repository;  // user/repo
  std::string quant;       // picks among GGUF files; may be empty
  std::string file;        // an exact path in the repository, which overrules `quant`
  std::string token;       // empty for HF_TOKEN, else the saved one
  bool offline = false;    // HF_HUB_OFFLINE also turns it on
  // Given the folder of a checkpoint that holds all but its weights. It may throw, to spare a useless download.
  std::function<void(const std::filesystem::path& folder)> check_checkpoint;
};

// Of "user/repo[:quant]".
HubRequest parse_hub_request(std::string_view text);

// The path of a GGUF file (its first shard), or of a checkpoint if the repository has no GGUF model.
//
// A model that is already in the cache waits only briefly for the hub to say whether it has changed, and is also used
// when the hub fails. Several processes may fetch at once.
std::filesystem::path fetch_model(const HubRequest& request);

}  // namespace khipu
