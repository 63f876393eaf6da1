// Seed-OSS: Qwen2's layers, with another name for the norm before the feed-forward block.
#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr std::string_view kFeedForwardNorm = "post_attention_norm";

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  return decode(model, embedded,
                {.mixer = rotary_attention(model, Rope::Pairing::kHalves), .feed_forward_norm = kFeedForwardNorm});
}

void map(const Conversion& model) {
  map_decoder_keys(
      model, {.layers = 64, .feed_forward = 27648, .heads = 80, .key_heads = 8, .head_width = 128, .context = 524288});
  map_rope(model);
  map_decoder_tensors(model, {.feed_forward_norm = kFeedForwardNorm});
}

}  // namespace

Family seed_oss_family() { return {"seed_oss", describe, {{"seed_oss", map}}}; }

}  // namespace khipu
