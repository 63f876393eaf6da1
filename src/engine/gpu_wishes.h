// Which parts of a model go to which GPU, in the terms of llama.cpp's flags.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace khipu {

struct GpuWishes {
  static constexpr int kAsManyAsFit = -1, kAllLayers = 1 << 20;

  // Sends the ops that use a tensor to a device: "CPU" or "CUDA0".
  struct Rule {
    std::function<bool(const std::string& tensor)> matches;
    std::string device;
  };

  // No GPU is used unless one of these two is given.
  std::optional<int> layers;                        // the last so many, with the output as one of them
  std::optional<std::vector<std::string>> devices;  // otherwise all
  std::optional<int> only_device;                   // an index into those
  std::vector<double> shares;                       // of the layers, for each; empty: as their free memory
  int cpu_expert_layers = 0;                        // the experts of the first so many stay on the CPU
  bool offload_memory = true;                       // rows and states lie with their layers
  std::vector<size_t> margins;                      // bytes to leave free on each; the last serves the rest
  std::vector<Rule> rules;                          // the first that matches counts
};

}  // namespace khipu
