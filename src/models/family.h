// A family of models: its forward pass, and how its checkpoints become GGUF files. Each is a file in families/.
#pragma once

#include <string_view>
#include <vector>

#include "compute/ops/shapes.h"
#include "models/readout.h"

namespace khipu {

class Conversion;
class Metadata;
class Scope;

struct CheckpointKind {
  std::string_view model_type;  // in config.json
  void (*map)(const Conversion& model);
  // For a model_type that two families share: this one takes the checkpoints for which it says yes.
  bool (*claims)(const Conversion& model) = nullptr;
};

struct Family {
  enum class Output {
    kLogits,        // of a decoder
    kHiddenStates,  // of an encoder that stands alone
    kDenoising,     // the same of a diffusion model, whose output head is added to them
    kDrafts         // none: it only goes on top of another model, which describes it
  };

  std::string_view architecture;  // general.architecture
  // Returns the output. A decoder's encoder is described first, and ended with Scope::finish_encoder.
  Value (*describe)(const Scope& model);
  std::vector<CheckpointKind> checkpoints;
  Output output = Output::kLogits;
  ClassifierRule classifier;
};

const std::vector<Family>& families();
// The one that general.architecture names. Throws if there is none.
const Family& family_of(const Metadata& metadata);

}  // namespace khipu
