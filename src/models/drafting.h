// Joins a model's description with that of its drafter: its own layers, layers in a file of their own, or a whole
// model.
#pragma once

#include <optional>

#include "models/scope.h"

namespace khipu {

class Drafting {
 public:
  // Before the model is described, so that its family can add the layers. `file` may be null.
  Drafting(Loading& model, const GgufFile* file);
  Drafting(const Drafting&) = delete;
  Drafting& operator=(const Drafting&) = delete;

  // Once the decoder is described: sets its plan, and the drafter's if there is one.
  void finish(Value logits, Network& network);
  void warn_if_unused(const Network& network) const;

 private:
  void describe_draft_model();

  Loading& model_;
  ModelOptions options_;  // of the file
  std::optional<Loading> file_;
};

}  // namespace khipu
