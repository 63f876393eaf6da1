// The mappings that families share: Llama's config keys and module names, which most later checkpoints follow.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "compute/ops/positions.h"
#include "models/conversion/conversion.h"

namespace khipu {

// The language model of a multimodal checkpoint, configured by text_config, or else the checkpoint itself. Its tensors
// lose their prefixes, and those for images, sound and drafting are left out.
Conversion text_part(const Conversion& model);

// tie_word_embeddings of the checkpoint, or else of its text_config.
bool is_tied(const Conversion& model, bool usual);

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
  std::string_view activation = "silu";  // any other is refused. Empty: not checked
  std::string_view activation_key = "hidden_act";
  std::string_view epsilon_key = "rms_norm_eps";
  std::string_view feed_forward_key = "intermediate_size";  // empty: the family sets the width itself
};

// The sizes and the norm's epsilon.
void map_decoder_keys(const Conversion& model, const DecoderDefaults& defaults);

// Sets a sliding window: the config's, which is `usual` if absent and none if null. It applies to the layers that
// layer_types names, or else to all from `first_layer` on.
void map_window(const Conversion& model, int usual, int first_layer = 0);

// A flag for each layer, set in all but the last, or the first, of each period. A period of 0 sets them all.
std::vector<bool> periodic_layers(int count, int period, bool full_first = false);

// Which layers layer_types gives a window. Without that key, those of the usual period.
std::vector<bool> window_layers(const Conversion& model, int usual_period, bool full_first = false,
                                std::string_view window_type = "sliding_attention");

// What per_layer_config says of one layer.
Settings layer_overrides(const Settings& config, int layer);
// From an array of the config that has a 0 or a 1 for each layer.
std::vector<bool> marked_layers(const Conversion& model, std::string_view key);

void map_expert_keys(const Conversion& model, int usual_count, int usual_used);

// The projections of MODULE, fused or not.
void map_attention(const Conversion& layer, Rope::Pairing pairing = Rope::Pairing::kHalves,
                   std::string_view module = "self_attn");

using LayerMapping = std::function<void(const Conversion& layer, int index)>;

struct DecoderLayout {
  Rope::Pairing pairing = Rope::Pairing::kHalves;  // in the GGUF file; checkpoints have halves
  std::string_view feed_forward_norm = "ffn_norm";
  bool tied = false;  // even if the config does not say so
  Transform norm = unchanged;
  // In place of the usual attention and feed-forward blocks.
  LayerMapping mixer;
  LayerMapping feed_forward;
};

// The embeddings, the last norm and the output head.
void map_decoder_ends(const Conversion& model, const DecoderLayout& layout = {});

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
