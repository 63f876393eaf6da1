#include "models/conversion/latent_mapping.h"

namespace khipu {
namespace {

// Of the last `width` outputs in each of `runs`, moves the channels that turn together from the halves to neighbours.
Transform pair_trailing(int runs, int period, int width) {
  return picked({.from = int64_t{runs} * period}, [period, width](int64_t index) {
    const int64_t within = index % period - (period - width);
    return within < 0 ? index : index - within + within % 2 * (width / 2) + within / 2;
  });
}

}  // namespace

void map_latent_keys(const Conversion& model, const LatentDefaults& defaults) {
  const Settings& config = model.config();
  const bool states_query_rank = config.has("q_lora_rank") || config.is_null("q_lora_rank");
  const int rank = config.count_or("kv_lora_rank", defaults.rank, kMaxHeadWidth);
  const int plain = config.count_or("qk_nope_head_dim", defaults.plain_width, kMaxHeadWidth / 2);
  const int rotary = config.has("qk_rope_head_dim") ? config.count_or_zero("qk_rope_head_dim", kMaxHeadWidth / 2)
                                                    : defaults.rotary_width;
  model.set_count("attention.q_lora_rank",
                  states_query_rank ? config.count_or_zero("q_lora_rank") : defaults.query_rank);
  model.set_count("attention.kv_lora_rank", rank);
  model.set_count("attention.key_length", rank + rotary);
  model.set_count("attention.value_length", rank);
  model.set_count("attention.key_length_mla", plain + rotary);
  model.set_count("attention.value_length_mla", config.count_or("v_head_dim", defaults.value_width, kMaxHeadWidth));
  model.set_count("rope.dimension_count", rotary);
}

void map_latent_attention(const Conversion& layer, const LatentLayerKind& kind) {
  const Settings written = layer.written();
  const int heads = kind.heads > 0 ? kind.heads : written.count("attention.head_count");
  const int rank = written.count("attention.kv_lora_rank" + kind.suffix);
  const int key_width = written.count("attention.key_length_mla" + kind.suffix);
  const int value_width = written.count("attention.value_length_mla" + kind.suffix);
  const int rotary = written.count_or_zero("rope.dimension_count");
  const auto paired = [&](int runs, int period) {
    return layer.config().flag_or("rope_interleave", true) ? unchanged : pair_trailing(runs, period, rotary);
  };

  layer.ignore("self_attn.rotary_emb.");
  if (written.count_or_zero("attention.q_lora_rank") == 0) {
    layer.map({{"self_attn.q_proj", "attn_q", paired(heads, key_width)}});
  } else {
    layer.map({{"self_attn.q_a_proj", "attn_q_a"},
               {"self_attn.q_a_layernorm", "attn_q_a_norm"},
               {"self_attn.q_b_proj", "attn_q_b", paired(heads, key_width)}});
  }
  layer.map({{"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa", paired(1, rank + rotary)},
             {"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
             {"self_attn.o_proj", "attn_output"}});

  // Each head has the rows of its key, and then those of its value.
  const int plain = key_width - rotary;
  const TensorRows both = reshaped({heads, plain + value_width, rank})(layer.take("self_attn.kv_b_proj.weight"));
  layer.add("attn_k_b.weight", sliced(-1, 0, plain)(transposed(both)));
  layer.add("attn_v_b.weight", sliced(1, plain, value_width)(both));
}

}  // namespace khipu
