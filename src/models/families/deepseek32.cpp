// DeepSeek V3.2 and GLM-5: V3, where an indexer chooses the rows that latent attention reads. From GLM-5.2 on, most
// layers take the choice of an earlier one.
#include "models/blocks/draft_layer.h"
#include "models/blocks/indexer.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/draft_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/indexer_mapping.h"
#include "models/conversion/latent_mapping.h"
#include "models/families/deepseek.h"
#include "models/family.h"

namespace khipu {
namespace {

// The first files of GLM-5.2 do not say which layers index, and are told by their context.
bool has_own_index(const Scope& layer) {
  constexpr std::string_view kTypes = "attention.indexer.types";
  if (layer.has(kTypes)) return layer.layer_item(kTypes, true);
  const bool shares = layer.whole("") == "glm-dsa." && layer.count("context_length", kMaxContext) >= 1 << 20;
  return !shares || layer.index() < 2 || layer.index() % 4 == 2;
}

template <Rope::Pairing kIndexPairing>
Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  LatentAttention how = deepseek_positions(model);
  const Rotary rotary{how.rotary.value().angles, kIndexPairing};
  std::optional<Selection> last;
  how.select = [&](const Scope& layer, Value input, Value query_latent) {
    if (!last || has_own_index(layer)) last = select_rows(layer, input, query_latent, rotary);
    layer.ignore("indexer.");
    return last;
  };
  const auto attention = [&](const Scope& layer, Value input) { return latent_attention(layer, input, how); };
  const Decoder decoder{.mixer = attention, .feed_forward = deepseek_experts};
  return decode_and_draft(model, embedded, decoder, decoder);
}

void map_tensors(const Conversion& model, const std::vector<bool>& indexes) {
  model.set_count("attention.head_count_kv", 1);
  map_deepseek_rope(model);
  const auto mixer = [&](const Conversion& layer, int index) {
    map_latent_attention(layer);
    if (index >= std::ssize(indexes) || indexes[index]) map_lightning_indexer(layer);
    layer.ignore("self_attn.indexer.");
  };
  const int trunk = count_draft_layers(model);
  map_draft_ends(map_decoder_tensors(model, {.mixer = mixer}), trunk);
}

void map_deepseek(const Conversion& model) {
  map_deepseek_v3_keys(model, /*usual_context=*/163840);
  map_latent_keys(model);
  map_index_keys(model, /*usual_heads=*/64, /*usual_top_k=*/2048);
  map_tensors(model, {});
}

void map_glm(const Conversion& model) {
  map_decoder_keys(
      model, {.layers = 78, .width = 6144, .feed_forward = 12288, .heads = 64, .context = 202752, .epsilon = 1e-5});
  map_mixture_keys(model, {.count = 256, .used = 8, .width = 2048, .shared = 1, .dense_layers = 3, .scale = 2.5});
  map_latent_keys(model, {.query_rank = 2048, .plain_width = 192, .value_width = 256});
  map_index_keys(model, /*usual_heads=*/32, /*usual_top_k=*/2048);
  map_tensors(model, map_indexing_layers(model));
}

}  // namespace

Family deepseek32_family() {
  return {"deepseek32", describe<Rope::Pairing::kHalves>, {{"deepseek_v32", map_deepseek}}};
}

Family glm_dsa_family() { return {"glm-dsa", describe<Rope::Pairing::kAdjacent>, {{"glm_moe_dsa", map_glm}}}; }

}  // namespace khipu
