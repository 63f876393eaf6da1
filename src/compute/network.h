// Everything that runs a model: its plans, and the memory that they declare.
#pragma once

#include <optional>

#include "compute/plan.h"

namespace khipu {

// Numbered as in a GGUF file's pooling_type.
enum class Pooling { kNone, kMean, kFirst, kLast, kRank };

struct Network {
  std::optional<Plan> encoder;  // reads whole inputs, and gives hidden states
  std::optional<Plan> decoder;  // extends sequences, and gives logits
  std::optional<Plan> head;     // takes pooled hidden states to embeddings or scores
  MemoryLayout memory;

  // The one that a model's output comes from.
  const Plan& main() const { return decoder ? *decoder : *encoder; }
};

}  // namespace khipu
