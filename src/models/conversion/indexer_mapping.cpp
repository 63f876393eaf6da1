#include "models/conversion/indexer_mapping.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

namespace khipu {
namespace {

std::vector<bool> indexing_layers(const Settings& config, int count) {
  const char* key = config.has("indexer_types") ? "indexer_types" : "index_topk_pattern";
  std::vector<bool> indexes;
  if (config.is_array(key)) {
    for (const std::string& type : config.array<std::string>(key, count)) indexes.push_back(type == "full");
  } else if (config.has(key)) {
    for (const char letter : config.text(key)) indexes.push_back(letter == 'F');
    if (std::ssize(indexes) != count) config.fail_damaged(key, "a letter for each layer");
  } else {
    const int period = std::max(config.count_or_zero("index_topk_freq"), 1);
    const int skipped = config.has("index_skip_topk_offset") ? config.count_or_zero("index_skip_topk_offset") : 2;
    for (int layer = 0; layer < count; ++layer) indexes.push_back(std::max(layer - skipped + 1, 0) % period == 0);
  }
  return indexes;
}

}  // namespace

void map_index_keys(const Conversion& model, int usual_heads, int usual_top_k) {
  const Settings& config = model.config();
  model.set_count("attention.indexer.head_count", config.count_or("index_n_heads", usual_heads));
  model.set_count("attention.indexer.key_length", config.count_or("index_head_dim", 128));
  model.set_count("attention.indexer.top_k", config.count_or("index_topk", usual_top_k));
}

std::vector<bool> map_indexing_layers(const Conversion& model) {
  std::vector<bool> indexes = indexing_layers(model.config(), model.written().count("block_count"));
  model.set("attention.indexer.types", indexes);
  return indexes;
}

void map_lightning_indexer(const Conversion& layer) {
  layer.under("self_attn.indexer.", "indexer.")
      .map({{"wq_b", "attn_q_b"}, {"wk", "attn_k"}, {"k_norm", "k_norm"}, {"weights_proj", "proj"}});
}

void map_stream_keys(const Conversion& model) {
  const Settings& config = model.config();
  model.set_count("hyper_connection.count", config.count_or("hc_mult", 4));
  model.set_count("hyper_connection.sinkhorn_iterations", config.count_or("hc_sinkhorn_iters", 20));
  model.set_number("hyper_connection.epsilon", config.positive_or("hc_eps", 1e-6));
}

void map_stream_weights(const Conversion& part, std::string_view from, std::string_view to) {
  for (const char* name : {"fn", "base", "scale"}) {
    part.map_tensor(fmt::format("{}_{}", from, name), fmt::format("{}_{}.weight", to, name));
  }
}

}  // namespace khipu
