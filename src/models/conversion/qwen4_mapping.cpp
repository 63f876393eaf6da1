#include "models/conversion/qwen4_mapping.h"

#include <fmt/format.h>

#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/qwen_next_mapping.h"

namespace khipu {
namespace {

void map_gated_streams(const Conversion& module, bool injects) {
  module.map({{"hc_norm", "norm", plus(1)}, {"input_mix_weight_down", "down"}, {"input_mix_weight_up", "up"}});
  if (injects) module.map({{"block_inject_weight", "inject"}});
}

void map_index_keys(const Conversion& model, const std::vector<bool>& recurrent) {
  const Settings& config = model.config();
  model.set_count("attention.indexer.head_count", config.count("indexer_n_heads", kMaxHeads));
  model.set_count("attention.indexer.key_length", config.count("indexer_head_dim", kMaxHeadWidth));
  model.set_count("attention.indexer.top_k", config.count("indexer_budget"));
  std::vector<int32_t> groups(recurrent.size());
  for (size_t layer = 0; layer < groups.size(); ++layer) {
    groups[layer] = recurrent[layer] ? 0 : config.count("indexer_compress_ratio");
  }
  model.set("attention.compress_ratios", groups);
}

// index_qk_proj has the queries' rows, and then the key's.
void map_index(const Conversion& index) {
  const int width = index.written().count("attention.indexer.key_length");
  const int queries = index.written().count("attention.indexer.head_count") * width;
  index.add("q_proj.weight", sliced(0, 0, queries)(index.take("index_qk_proj.weight")));
  index.add("k_proj.weight", sliced(0, queries, width)(index.take("index_qk_proj.weight")));
  index.map({{"q_layernorm", "q_norm", plus(1)}, {"k_layernorm", "k_norm", plus(1)}});
}

// A large table is saved in shards.
TensorRows ngram_table(const Conversion& table) {
  if (table.has("weight")) return table.take("weight");
  std::vector<TensorRows> shards;
  do {
    shards.emplace_back(table.take(fmt::format("shard_{}.weight", shards.size())));
  } while (table.has(fmt::format("shard_{}.weight", shards.size())));
  return joined(std::move(shards));
}

// The layers' tables become one, and their constants become keys.
void map_ngrams(const Conversion& model, const std::vector<Conversion>& layers) {
  const Settings& config = model.config();
  std::vector<int32_t> places = config.array<int32_t>("ple_layer_ids");
  if (places.empty()) return;
  std::vector<TensorRows> tables;
  std::vector<uint64_t> multipliers, offsets, sizes;
  uint64_t rows = 0;
  for (int32_t& place : places) {
    if (place < 1 || place > std::ssize(layers)) config.fail_damaged("ple_layer_ids", "layers, counted from 1");
    const Conversion module = layers[--place].under("ple.", "ple_");
    module.map({{"key_proj", "key"}, {"value_proj", "value"}, {"conv1d", "conv1d", squeezed}});
    for (const char* norm : {"norm_key", "norm_query", "norm_conv"}) module.map({{norm, norm, plus(1)}});
    const auto append = [&](const std::string& name, uint64_t added, std::vector<uint64_t>& all) {
      for (const int64_t value : module.take("ple_embedding." + name).integers()) all.push_back(value + added);
    };
    append("layer_multipliers", 0, multipliers);
    append("ngram_heads_offsets", rows, offsets);
    append("ngram_heads_vocab_sizes", 0, sizes);
    tables.push_back(ngram_table(module.under("ple_embedding.ngram_embedding.", "")));
    rows += tables.back().shape.empty() ? 0 : tables.back().shape.front();
  }
  TensorRows table = joined(std::move(tables));
  model.set_count("embedding_length_per_layer_input", static_cast<int>(table.shape.back()));
  model.add("per_layer_token_embd.weight", std::move(table));
  model.set("ple.layers", places);
  model.set("ple.layer_multipliers", multipliers);
  model.set("ple.head_offsets", offsets);
  model.set("ple.head_vocab_sizes", sizes);
  model.set_count("ple.ngram_size", config.count_or("ngram_size", 3));
  model.set_count("ple.heads_per_ngram", config.count_or("heads_per_ngram", 8));
  model.set_count("ple.conv_kernel", config.count_or("ple_conv_kernel_size", 4));
  if (!config.has("eos_token_id")) config.fail_damaged("eos_token_id", "the token that ends n-grams");
  model.set_count("ple.eos_token_id", config.count_or_zero("eos_token_id"));
}

}  // namespace

void map_qwen4exp(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  const Settings& config = model.config();
  // GGUF has no key for it.
  if (config.text_or("output_gate_type", "") != "sigmoid") config.fail_unsupported("output_gate_type");
  const std::vector<bool> recurrent = map_qwen35moe_keys(model, /*usual_experts=*/512, /*usual_used=*/10);
  model.set("expert_weights_norm", config.flag_or("norm_topk_prob", true));
  model.set_count("hyper_connection.count", config.count_or("hc_count", 4));
  model.set_count("hyper_connection.low_rank", config.count_or("hc_lowrank", 320));
  map_index_keys(model, recurrent);

  model.map_embeddings("embed_tokens", is_tied(checkpoint, false));
  map_gated_streams(model.under("hyper_connection_mixer.", "output_hc_"), /*injects=*/false);
  const std::vector<Conversion> layers = model.layers("layers");
  for (size_t index = 0; index < layers.size(); ++index) {
    const Conversion& layer = layers[index];
    map_gated_streams(layer.under("attn_hyper_connection.", "hc_attn_"), /*injects=*/true);
    map_gated_streams(layer.under("mlp_hyper_connection.", "hc_ffn_"), /*injects=*/true);
    map_qwen35_mixer(layer, recurrent[index]);
    if (!recurrent[index]) map_index(layer.under("self_attn.indexer.", "indexer."));
    map_feed_forward(layer, "mlp");
  }
  map_ngrams(model, layers);
}

}  // namespace khipu
