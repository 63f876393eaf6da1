#include "models/conversion/deepseek4_mapping.h"

#include <fmt/format.h>

#include <algorithm>

#include "models/conversion/decoder_mapping.h"
#include "models/conversion/draft_mapping.h"
#include "models/conversion/engram_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/indexer_mapping.h"
#include "models/conversion/rope_mapping.h"

namespace khipu {
namespace {

// What the reference code assumes where the two versions differ.
struct Usual {
  int layers, width, query_rank, experts, expert_width, index_heads;
  double epsilon;
};

// transformers saves a type for each layer in place of its ratio.
std::vector<int32_t> compress_ratios(const Conversion& model) {
  const Settings& config = model.config();
  const int layers = model.written().count("block_count");
  std::vector<int32_t> ratios = config.array<int32_t>("compress_ratios");
  if (ratios.empty() && config.has("layer_types")) {
    for (const std::string& type : config.array<std::string>("layer_types", layers)) {
      ratios.push_back(config.count_or_zero("compress_rates." + type));
    }
  }
  if (std::ssize(ratios) < layers) config.fail_damaged("compress_ratios", "a ratio for each layer");
  return ratios;
}

void map_positions(const Conversion& model) {
  const Settings& config = model.config();
  const double share = config.positive_or("partial_rotary_factor", 0.125);
  const auto usual_channels = static_cast<int>(std::min(share, 1.0) * model.written().count("attention.key_length"));
  map_rope(model, {.channels = config.count_or("qk_rope_head_dim", usual_channels), .layer_type = "compress"});
  model.set_number("rope.freq_base", config.positive_or("rope_theta", 1e4));
  model.set_number("attention.compress_rope_freq_base", config.positive_or("compress_rope_theta", 16e4));
}

void map_keys(const Conversion& model, const Usual& usual) {
  const Settings& config = model.config();
  if (config.text_or("scoring_func", "sqrtsoftplus") != "sqrtsoftplus") config.fail_unsupported("scoring_func");
  if (config.number_or("gate_temp", 1) != 1) config.fail_unsupported("gate_temp");
  map_decoder_keys(model, {.layers = usual.layers,
                           .width = usual.width,
                           .feed_forward = usual.expert_width,
                           .heads = 64,
                           .key_heads = 1,
                           .head_width = 512,
                           .context = 1 << 20,
                           .epsilon = usual.epsilon,
                           .feed_forward_key = "moe_intermediate_size"});
  map_mixture_keys(model, {.count = usual.experts,
                           .used = 6,
                           .width = usual.expert_width,
                           .shared = 1,
                           .scale = 1.5,
                           .scores = Routing::Scores::kRootSoftplus,
                           .may_have_groups = false});
  map_positions(model);
  map_index_keys(model, usual.index_heads, /*usual_top_k=*/512);
  map_stream_keys(model);
  model.set("attention.compress_ratios", compress_ratios(model));
  model.set_count("attention.q_lora_rank", config.count_or("q_lora_rank", usual.query_rank));
  model.set_count("attention.sliding_window", config.count_or("sliding_window", 128));
  model.set_count("attention.output_group_count", config.count_or("o_groups", 8));
  model.set_count("attention.output_lora_rank", config.count_or("o_lora_rank", 1024));
}

// A layer has only some of these. The loader says if one that it needs is missing.
void map_compressor(const Conversion& module) {
  for (const ModuleRule& rule : {ModuleRule{"wkv", "kv"}, {"wgate", "gate"}, {"norm", "norm"}}) {
    if (module.has(std::string(rule.from) + ".weight")) module.map({rule});
  }
  if (module.has("ape")) module.map_tensor("ape", "ape.weight");
}

void map_compressed_attention(const Conversion& layer) {
  const Conversion attention = layer.under("attn.", "attn_");
  attention.map({{"wq_a", "q_a"},
                 {"q_norm", "q_a_norm"},
                 {"wq_b", "q_b"},
                 {"wkv", "kv"},
                 {attention.has("norm.weight") ? "norm" : "kv_norm", "kv_a_norm"},
                 {"wo_a", "output_a"},
                 {"wo_b", "output_b"}});
  attention.map_tensor("attn_sink", "sinks.weight");
  map_compressor(attention.under("compressor.", "compressor_"));
  map_compressor(layer.under("attn.indexer.compressor.", "indexer_compressor_"));
  const Conversion index = layer.under("attn.indexer.", "indexer.");
  if (index.has("wq_b.weight")) index.map({{"wq_b", "attn_q_b"}, {"weights_proj", "proj"}});
  if (index.has("wk.weight")) index.map({{"wk", "attn_k"}, {"k_norm", "k_norm"}});
}

void map_layer(const Conversion& layer, bool routes_by_token) {
  layer.map({{"attn_norm", "attn_norm"}, {"ffn_norm", "ffn_norm"}});
  for (const char* module : {"hc_attn", "hc_ffn"}) map_stream_weights(layer, module, module);
  map_compressed_attention(layer);
  layer.map_tensor("ffn.gate.weight", "ffn_gate_inp.weight");
  if (routes_by_token) {
    layer.add("ffn_gate_tid2eid.weight", integer_rows(layer.take("ffn.gate.tid2eid")));
  } else {
    layer.map_tensor("ffn.gate.bias", "exp_probs_b.bias");
  }
  layer.ignore("ffn.gate.bias");
  layer.under("ffn.shared_experts.", "ffn_").map({{"w1", "gate_shexp"}, {"w3", "up_shexp"}, {"w2", "down_shexp"}});
  map_expert_matrices(layer, "ffn.experts");
}

std::vector<Conversion> map_tensors(const Conversion& model) {
  map_gate_limit(model, /*usual=*/10);
  model.drop_prefix("model.");
  model.replace_prefix("head.", "lm_head.");
  model.replace_prefix("embed_tokens.", "embed.");
  for (const char* part : {"aligner.", "image_", "vision.", "mtp."}) model.ignore(part);
  model.map_embeddings("embed", model.config().flag_or("tie_word_embeddings", false));
  model.map({{"norm", "output_norm"}});
  std::vector<Conversion> layers = model.layers("layers");
  for (int index = 0; index < std::ssize(layers); ++index) {
    map_layer(layers[index], index < model.written().count_or_zero("hash_layer_count"));
  }
  return layers;
}

// They are under mtp.0 and so on. Returns the number of the trunk's layers.
int move_draft_layers(const Conversion& model) {
  const int trunk = model.written().count("block_count");
  for (int index = 0; model.has(fmt::format("mtp.{}.e_proj.weight", index)); ++index) {
    model.replace_prefix(fmt::format("mtp.{}.", index), fmt::format("layers.{}.", trunk + index));
  }
  return count_draft_layers(model, "e_proj");
}

void map_draft_projections(const Conversion& layer) {
  const Conversion ends = layer.under("", "nextn.");
  ends.map({{"enorm", "enorm"}, {"hnorm", "hnorm"}, {"norm", "shared_head_norm"}});
  ends.add("eh_proj.weight", side_by_side(ends.take("e_proj.weight"), ends.take("h_proj.weight")));
  map_stream_weights(ends, "hc_head", "hc_head");
  for (const char* copy : {"emb.", "embed.", "head."}) layer.ignore(copy);
}

int hash_layers(const Settings& config) {
  if (config.has("num_hash_layers")) return config.count_or_zero("num_hash_layers");
  if (!config.has("mlp_layer_types")) return 3;
  return static_cast<int>(std::ranges::count(config.array<std::string>("mlp_layer_types"), "hash_moe"));
}

}  // namespace

void map_deepseek4(const Conversion& model) {
  map_keys(model, {.layers = 43,
                   .width = 4096,
                   .query_rank = 1024,
                   .experts = 256,
                   .expert_width = 2048,
                   .index_heads = 64,
                   .epsilon = 1e-6});
  const Settings written = model.written();
  model.set_count("hash_layer_count", hash_layers(model.config()));
  model.set_count("embedding_length_out",
                  written.count("embedding_length") * written.count("hyper_connection.count", 64));
  const int trunk = move_draft_layers(model);
  const std::vector<Conversion> layers = map_tensors(model);
  for (const Conversion& layer : std::span(layers).subspan(trunk)) map_draft_projections(layer);
  model.replace_prefix("hc_head.hc_", "hc_head_");
  map_stream_weights(model, "hc_head", "output_hc");
}

void map_deepseek41(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  const Settings& config = model.config();
  map_keys(model, {.layers = 40,
                   .width = 5120,
                   .query_rank = 1280,
                   .experts = 384,
                   .expert_width = 2304,
                   .index_heads = 32,
                   .epsilon = 1e-20});
  model.set_count("hash_layer_count", 0);
  model.set("attention.kv_source_layers", config.array<uint32_t>("kv_source_layer_ids"));
  model.set("attention.indexer.source_layers", config.array<uint32_t>("index_source_layer_ids"));
  if (const int chooser = config.layer_item("candidate_source_layer_id", -1); chooser >= 0) {
    model.set("attention.indexer.candidate_source_layer", int32_t{chooser});
    model.set_count("attention.indexer.candidate_top_k_blocks", config.count("candidate_topk_blocks"));
    model.set_count("attention.indexer.candidate_block_size", config.count("candidate_block_size"));
  }
  map_engrams(model, map_tensors(model));
}

}  // namespace khipu
