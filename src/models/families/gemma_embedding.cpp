// EmbeddingGemma: Gemma 3 with attention that looks both ways.
#include "models/families/gemma.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  model.ignore("output.");
  const Value embedded = embed_gemma_tokens(model);
  return run_layers(model, embedded, gemma3_decoder(model, Track::Life::kStep));
}

bool is_bidirectional(const Conversion& model) { return model.config().flag_or("use_bidirectional_attention", false); }

}  // namespace

Family gemma_encoder_family() {
  return {"gemma-embedding",
          describe,
          {{"gemma3_text", map_gemma3, is_bidirectional}},
          Family::Output::kHiddenStates,
          {Pooling::kFirst}};
}

}  // namespace khipu
