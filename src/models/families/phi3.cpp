// Phi-3 and Phi-4: Llama with fused projections, LongRoPE on all or part of each head, and sometimes a window.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  return decode(model, embedded, {.mixer = rotary_attention(model, Rope::Pairing::kHalves)});
}

void map(const Conversion& model) {
  map_decoder_keys(model, {.width = 3072, .feed_forward = 8192, .context = 4096, .epsilon = 1e-5});
  map_rope(model, {.original_context = 4096, .may_be_partial = true, .yarn_means_longrope = true});
  model.set_count("attention.sliding_window", 0);  // readers tell Phi-4 by a window that is stated to be none
  map_window(model, /*usual=*/0);
  map_decoder_tensors(model);
}

}  // namespace

Family phi3_family() { return {"phi3", describe, {{"phi3", map}}}; }

}  // namespace khipu
