// The mappings that families share: Llama's config keys and module names, which most later checkpoints follow.
#pragma once

#include <string_view>

#include "compute/ops/positions.h"
#include "models/conversion/conversion.h"

namespace khipu {

// What transformers assumes for the keys that a config.json leaves out. These are Llama's.
struct DecoderDefaults {
  int layers = 32;
  int width = 4096;
  int feed_forward = 11008;
  int heads = 32;
  int key_heads = 0;   // 0: as many as `heads`
  int head_width = 0;  // 0: width / heads
  int context = 2048;
  double epsilon = 1e-6;
};

// The sizes and the norm's epsilon.
void map_decoder_keys(const Conversion& model, const DecoderDefaults& defaults);

// Sets a sliding window: the config's, which is `usual` if absent and none if null. It applies to the layers that
// layer_types names, or else to all from `first_layer` on.
void map_window(const Conversion& model, int usual, int first_layer = 0);

void map_expert_keys(const Conversion& model, int usual_count, int usual_used);

struct DecoderLayout {
  Rope::Pairing pairing = Rope::Pairing::kHalves;  // in the GGUF file; checkpoints have halves
  std::string_view feed_forward_norm = "ffn_norm";
  bool tied = false;  // even if the config does not say so
};

// The embeddings, the norms, attention, and dense or expert feed-forward blocks, each fused or not. Follows the keys.
// Returns the layers, for what a family adds.
std::vector<Conversion> map_decoder_tensors(const Conversion& model, const DecoderLayout& layout = {});

// The keys of the models before Llama: LayerNorm, and a key and a value for every head.
struct EarlyDecoder {
  int layers = 0;
  int width = 0;
  int feed_forward = 0;  // 0: four times the width
  int heads = 0;
  int context = 0;
};
void map_early_decoder_keys(const Conversion& model, const EarlyDecoder& sizes);

}  // namespace khipu
