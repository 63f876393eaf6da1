// Llama 1 to 3, Mistral and Mixtral: RMSNorm, grouped attention with RoPE, and SwiGLU, dense or in experts.
#include "models/families/llama.h"

#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  return decode(model, embedded, {.mixer = rotary_attention(model, Rope::Pairing::kAdjacent)});
}

void map_llama(const Conversion& model) {
  map_decoder_keys(model, {});
  map_rope(model);
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent});
}

void map_mistral(const Conversion& model) {
  map_mistral_keys(model);
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent});
}

void map_mixtral(const Conversion& model) {
  map_decoder_keys(model, {.feed_forward = 14336, .key_heads = 8, .context = 131072, .epsilon = 1e-5});
  map_expert_keys(model, /*usual_count=*/8, /*usual_used=*/2);
  map_rope(model, {.theta = 1e6});
  map_window(model, /*usual=*/0);
  map_decoder_tensors(model, {.pairing = Rope::Pairing::kAdjacent});
}

}  // namespace

void map_mistral_keys(const Conversion& model) {
  map_decoder_keys(model, {.feed_forward = 14336, .key_heads = 8, .context = 131072});
  map_rope(model);
  map_window(model, /*usual=*/4096);
}

Family llama_family() {
  return {"llama", describe, {{"llama", map_llama}, {"mistral", map_mistral}, {"mixtral", map_mixtral}}};
}

}  // namespace khipu
