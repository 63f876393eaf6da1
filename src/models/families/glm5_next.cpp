// GLM-5 Next: Kimi's delta nets and latent attention without positions, on four streams. The indexer scores pooled
// groups of tokens, and a query reads the best groups and the open one.
#include "models/blocks/delta_net.h"
#include "models/blocks/indexer.h"
#include "models/blocks/streams.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/indexer_mapping.h"
#include "models/conversion/latent_mapping.h"
#include "models/conversion/state_space_mapping.h"
#include "models/families/deepseek.h"
#include "models/family.h"

namespace khipu {
namespace {

Selection select_groups(const Scope& layer, Value input, Value query_latent) {
  const int width = IndexSizes(layer).width;
  const int group = layer.count("attention.indexer.kpool", kMaxGroupTokens);
  const Value gates = project(layer, "indexer_compressor_gate", input, width);
  const Pool pool{.group = group, .biases = layer.values("indexer_compressor_ape.weight", {width, group})};
  const int track = store_index_keys(layer, pool_groups(layer, lightning_key(layer, input), gates, pool), group);
  const IndexQueries index = lightning_queries(layer, input, query_latent, std::nullopt);
  return {layer.add(Select{.track = track, .count = groups_to_select(layer, group)}, {index.queries, index.weights}),
          {.run = group, .tail = layer.flag_or("attention.indexer.kpool_select_tail", true)}};
}

Value describe(const Scope& model) {
  std::optional<Selection> last;
  LatentAttention how{.own_epsilon = true};
  how.select = [&](const Scope& layer, Value input, Value query_latent) {
    if (!last || layer.layer_item("attention.indexer.types", true)) last = select_groups(layer, input, query_latent);
    layer.ignore("indexer");
    return last;
  };
  const auto mixer = [&](const Scope& layer, Value input) {
    const bool attends = layer.count_or_zero("attention.head_count_kv") > 0;
    return attends ? latent_attention(layer, input, how) : channel_delta_net(layer, input);
  };
  Streams streams(model, spread(model, embed_tokens(model)));
  for (const Scope& layer : model.layers())
    streams.run_layer(layer, {.mixer = mixer, .feed_forward = deepseek_experts});
  const Value mean = model.add(MixStreams{stream_count(model)}, {streams.all});
  return output_head(model, normalise(model, "output_norm", mean));
}

void map_delta_keys(const Conversion& model) {
  const Settings& config = model.config();
  const Settings delta = config.section("linear_attn_config");
  // GGUF has one count of heads for both kinds of layer.
  if (delta.count_or("num_heads", config.count_or("linear_num_heads", 64)) !=
      model.written().count("attention.head_count")) {
    config.fail_unsupported("num_attention_heads", "Choose a model whose delta nets have as many heads");
  }
  model.set_count("kda.head_dim", delta.count_or("head_dim", config.count_or("linear_head_dim", 128)));
  model.set_count("ssm.conv_kernel",
                  delta.count_or("short_conv_kernel_size", config.count_or("linear_conv_kernel_dim", 4)));
  constexpr std::string_view kBound = "kda.gate_lower_bound";
  if (delta.has("gate_lower_bound")) return model.set_number(kBound, delta.negative("gate_lower_bound"));
  const bool is_null = delta.is_null("gate_lower_bound") || config.is_null("linear_lower_bound");
  if (is_null && !delta.flag_or("safe_gate", config.has("linear_attn_config"))) return;
  model.set_number(kBound, config.has("linear_lower_bound") ? config.negative("linear_lower_bound") : -5);
}

void map_keys(const Conversion& model) {
  const Settings& config = model.config();
  map_decoder_keys(model, {.layers = 45, .feed_forward = 12288, .heads = 64, .context = 1 << 20, .epsilon = 1e-5});
  map_latent_keys(model, {.plain_width = 256, .rotary_width = 0, .value_width = 256});
  model.set_count("attention.head_count_kv", 1);
  model.set_number("attention.layer_norm_epsilon", 1e-6);
  map_mixture_keys(model, {.count = 288, .used = 8, .width = 2048, .shared = 1, .dense_layers = 3, .scale = 2.5});
  map_gate_limit(model, /*usual=*/10);
  map_stream_keys(model);
  map_delta_keys(model);
  map_index_keys(model, /*usual_heads=*/32, /*usual_top_k=*/2048);
  model.set_count("attention.indexer.kpool", config.count_or("index_kpool", 16));
  model.set("attention.indexer.kpool_select_tail", config.flag_or("index_kpool_always_select_tail", true));
}

void map(const Conversion& checkpoint) {
  const Conversion model = text_part(checkpoint);
  map_keys(model);
  const std::vector<bool> indexes = map_indexing_layers(model);
  std::vector<bool> attends = window_layers(model, /*usual_period=*/4, /*full_first=*/false, "linear_attention");
  attends.flip();
  map_attention_layers(model, attends);
  const auto mixer = [&](const Conversion& layer, int index) {
    for (const char* module : {"hc_attn", "hc_ffn"}) map_stream_weights(layer, module, module);
    if (!attends[index]) return map_channel_delta_net(layer, reshaped({-1}));
    map_latent_attention(layer);
    if (!indexes[index]) return layer.ignore("self_attn.indexer.");
    map_lightning_indexer(layer);
    layer.map_tensor("self_attn.indexer.index_kpool_compress_gate", "indexer_compressor_gate.weight");
    layer.map_tensor("self_attn.indexer.index_kpool_compress_ape", "indexer_compressor_ape.weight");
  };
  map_decoder_tensors(model, {.tied = is_tied(checkpoint, false), .mixer = mixer});
  ignore_draft_layers(model);
}

}  // namespace

Family glm5_next_family() { return {"glm5-next", describe, {{"glm5_next", map}, {"glm5_next_text", map}}}; }

}  // namespace khipu
