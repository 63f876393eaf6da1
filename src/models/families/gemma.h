// What the generations of Gemma share.
#pragma once

#include <vector>

#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"

namespace khipu {

// The token's row, times the root of the width.
Value embed_gemma_tokens(const Scope& model);

// GeGLU, norms before and after both blocks, and the file's cap on the logits, or else `usual_cap`.
Decoder gemma_decoder(const Scope& model, Block attention, double usual_cap = 0);

// From Gemma 3 on, the layers with a window have RoPE settings of their own.
class GemmaRotaries {
 public:
  explicit GemmaRotaries(const Scope& model, int window_head_width = 0);
  const Rotary& of(Window window) const { return window == Window{} ? full_ : window_; }

 private:
  Rotary full_;
  Rotary window_;
};

// With a step's life, attention looks both ways and windows are symmetric.
Decoder gemma3_decoder(const Scope& model, Track::Life life = Track::Life::kSequence);

// transformers' defaults for Gemma 2, from which the later ones differ little.
DecoderDefaults gemma_defaults(int context);

// The config's cap of that name, under the same name. Null means none.
void map_logit_cap(const Conversion& text, std::string_view key, double usual);

// Both ends, and each layer's four norms and feed-forward block, but not its attention. Returns the layers.
std::vector<Conversion> map_gemma_tensors(const Conversion& text, bool tied, const Transform& norm);

// The keys and tensors of a Gemma 3 checkpoint, whichever way its attention looks.
void map_gemma3(const Conversion& model);

}  // namespace khipu
