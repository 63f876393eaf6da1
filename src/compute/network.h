// Everything that runs a model: its plans, and the memory that they declare.
#pragma once

#include <optional>
#include <string>

#include "base/token.h"
#include "compute/plan.h"

namespace khipu {

// Numbered as in a GGUF file's pooling_type.
enum class Pooling { kNone, kMean, kFirst, kLast, kRank };

// Guesses a sequence's next token cheaply. Its tracks and states lie beside the decoder's, and the decoder writes them
// for each token that it reads. So they are cached, shared, saved and rewound with the rest.
struct DraftPlan {
  Plan plan;                    // it writes only rows that the decoder has yet to write
  bool has_state = false;       // which it must not advance, so each draft is read together with those before it
  bool keeps_position = false;  // all drafts stand where the first does
};

// A diffusion model is an encoder whose hidden states tell what its masks hide.
struct Denoising {
  Plan head;  // from given hidden states to logits
  Token mask = 0;
  bool shifts = false;  // a place is told by the state of the one before
};

namespace cuda {
class Gpu;
}

struct GpuShare {
  cuda::Gpu* gpu = nullptr;
  std::string name;  // "CUDA0"
  size_t room = 0;   // in bytes, for pages and states
  size_t spare = 0;  // beside that, for new pages while old ones are leaving
};

struct Network {
  std::optional<Plan> encoder;  // reads whole inputs, and gives hidden states
  std::optional<Plan> decoder;  // extends sequences, and gives logits
  std::optional<Plan> head;     // takes pooled hidden states to embeddings or scores
  std::optional<DraftPlan> draft;
  std::optional<Denoising> denoising;
  MemoryLayout memory;
  std::vector<GpuShare> gpus;  // that its nodes have as homes

  bool writes_text() const { return decoder || denoising; }
  // The one that a model's output comes from.
  const Plan& main() const { return decoder ? *decoder : *encoder; }
};

// body(plan) for each that a network, or a const one, has. The decoder's comes first.
template <class AnyNetwork, class Body>
void for_plans(AnyNetwork& network, const Body& body) {
  if (network.decoder) body(*network.decoder);
  if (network.encoder) body(*network.encoder);
  if (network.head) body(*network.head);
  if (network.draft) body(network.draft->plan);
  if (network.denoising) body(network.denoising->head);
}

}  // namespace khipu
