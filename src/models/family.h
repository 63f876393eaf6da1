// A family of models: its forward pass, and how its checkpoints become GGUF files. Each is a file in families/.
#pragma once

#include <string_view>
#include <vector>

#include "compute/ops/shapes.h"

namespace khipu {

class Conversion;
class Scope;

struct CheckpointKind {
  std::string_view model_type;  // in config.json
  void (*map)(const Conversion& model);
};

struct Family {
  std::string_view architecture;          // general.architecture
  Value (*describe)(const Scope& model);  // returns the logits
  std::vector<CheckpointKind> checkpoints;
};

const std::vector<Family>& families();

}  // namespace khipu
