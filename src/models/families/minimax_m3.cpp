// MiniMax-M3: grouped attention in which each key head chooses blocks of rows, and gpt-oss's clamped SwiGLU.
#include <algorithm>

#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/blocks/indexer.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

// The first files index in just the layers that have experts.
bool has_index(const Scope& layer) {
  return layer.layer_item("attention.indexer.types", layer.index() >= layer.count_or_zero("leading_dense_block_count"));
}

Selection select_blocks(const Scope& layer, Value input, const Rotary& rotary) {
  const IndexSizes sizes(layer);
  const Value raw_queries = project(layer, "indexer.q_proj", input, sizes.heads * sizes.width);
  const Value raw_keys = project(layer, "indexer.k_proj", input, sizes.width);
  const auto placed = [&](std::string_view name, Value heads) {
    return rotate(layer, layer.add(norm(layer, Norm::Kind::kRms, name, sizes.width), {heads}), sizes.width, rotary);
  };
  const Select select{.track = store_index_keys(layer, placed("indexer.k_norm", raw_keys)),
                      .score = Select::Score::kByHead,
                      .count = sizes.top_k,
                      .block = layer.count("attention.indexer.block_size", kMaxGroupTokens),
                      .newest = layer.count_or_zero("attention.indexer.local_blocks", sizes.top_k)};
  return {layer.add(select, {placed("indexer.q_norm", raw_queries)}), {.lists = sizes.heads, .run = select.block}};
}

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto attention = [&](const Scope& layer, Value input) {
    const Heads heads = project_heads(layer, input);
    const auto selection = has_index(layer) ? std::optional(select_blocks(layer, input, rotary)) : std::nullopt;
    return project_output(
        layer, mix_selected_heads(layer, rotate_heads(layer, normalise_heads(layer, heads), rotary), selection));
  };
  const Mixture mixture{.activation = Activation::kClampedSwish, .scores = Routing::Scores::kSigmoid};
  return decode(model, embedded, {.mixer = attention, .feed_forward = dense_or_experts(mixture)});
}

// The publisher's configs have an object for the index, and transformers' have keys of their own.
std::vector<bool> map_index(const Conversion& model) {
  const Settings& config = model.config();
  const Settings sparse = config.section("sparse_attention_config");
  const auto map = [&](const std::string& to, const char* published, const char* key, int usual) {
    const int own = config.has(key) ? config.count_or_zero(key) : usual;
    model.set_count("attention.indexer." + to, sparse.has(published) ? sparse.count_or_zero(published) : own);
  };
  map("head_count", "sparse_num_index_heads", "index_n_heads", 4);
  map("key_length", "sparse_index_dim", "index_head_dim", 128);
  map("top_k", "sparse_topk_blocks", "index_topk_blocks", 16);
  map("block_size", "sparse_block_size", "index_block_size", 128);
  map("local_blocks", "sparse_local_block", "index_local_blocks", 1);
  constexpr std::string_view kMarks = "sparse_attention_config.sparse_attention_freq";
  std::vector<bool> indexes =
      config.has(kMarks) ? marked_layers(model, kMarks) : window_layers(model, 1, false, "indexed_attention");
  model.set("attention.indexer.types", indexes);
  return indexes;
}

void map_keys(const Conversion& model) {
  const Settings& config = model.config();
  if (config.number_or("swiglu_alpha", 1.702) != 1.702) config.fail_unsupported("swiglu_alpha");
  if (config.number_or("swiglu_limit", 7) != 7) config.fail_unsupported("swiglu_limit");
  map_decoder_keys(model, {.layers = 60,
                           .width = 6144,
                           .feed_forward = 12288,
                           .heads = 64,
                           .key_heads = 4,
                           .head_width = 128,
                           .context = 524288,
                           .activation = "",
                           .feed_forward_key = "dense_intermediate_size"});
  map_rope(model, {.theta = 5e6, .channels = config.count_or("rotary_dim", 64, kMaxHeadWidth)});
  map_mixture_keys(
      model, {.count = 128, .used = 4, .width = config.count_or("intermediate_size", 3072), .shared = 1, .scale = 2});
}

void map(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  map_keys(model);
  const std::vector<bool> indexes = map_index(model);
  const auto mixer = [&](const Conversion& layer, int index) {
    map_attention(layer);
    layer.map({{"self_attn.q_norm", "attn_q_norm", plus(1)}, {"self_attn.k_norm", "attn_k_norm", plus(1)}});
    if (!indexes[index]) return;
    layer.under(layer.has("self_attn.index_q_proj.weight") ? "self_attn.index_" : "self_attn.indexer.", "indexer.")
        .map(
            {{"q_proj", "q_proj"}, {"k_proj", "k_proj"}, {"q_norm", "q_norm", plus(1)}, {"k_norm", "k_norm", plus(1)}});
  };
  const std::vector<Conversion> layers =
      map_decoder_tensors(model, {.tied = is_tied(checkpoint, false), .norm = plus(1), .mixer = mixer});
  const auto has_experts = [](const Conversion& layer) { return layer.added("ffn_gate_inp.weight") != nullptr; };
  model.set_count("leading_dense_block_count",
                  static_cast<int>(std::ranges::find_if(layers, has_experts) - layers.begin()));
}

}  // namespace

Family minimax_m3_family() {
  return {"minimax-m3", describe, {{"minimax_m3_vl", map}, {"minimax_m3_vl_text", map}, {"minimax_m3_sparse", map}}};
}

}  // namespace khipu
