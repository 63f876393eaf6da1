// Layers that draft (multi-token prediction, in DeepSeek V3's words). From a token and the model's last state for the
// token before, they guess the next one, and make the state for that guess.
#pragma once

#include <functional>

#include "models/blocks/decoder.h"

namespace khipu {

// Hands the states from token to token, in a track: the model's own, and beyond those the drafter's.
class DraftState {
 public:
  // Describe the drafter next.
  DraftState(const Scope& model, Value state);

  Value recall() const;
  void finish(Value logits, Value state, bool keeps_position = false) const;

 private:
  const Scope& model_;
  int track_;
  size_t first_node_;
};

struct DraftResult {
  Value state;   // like the model's
  Value normed;  // for the output head
};

// If one is wanted and is there. `state` may be several streams. `run` takes the layer's input, which is as wide.
void add_draft_layer(const Scope& model, Value state,
                     const std::function<DraftResult(const Scope& layer, Value input)>& run);
// Through the layer's last norm, or else the model's.
Value normalise_draft(const Scope& model, const Scope& layer, Value input);

// decode(), with a draft layer of the second kind whose state is what the output head reads.
Value decode_and_draft(const Scope& model, Value embedded, const Decoder& trunk, const Decoder& draft);

}  // namespace khipu
