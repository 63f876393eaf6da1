// Hunyuan's dense models: query and key heads are normalised after they are rotated.
#include <algorithm>
#include <cmath>

#include "models/blocks/decoder.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves);
  const auto attention = [&](const Scope& layer, Value input) {
    return attend(layer, normalise_heads(layer, rotate_heads(layer, project_heads(layer, input), rotary)));
  };
  return decode(model, embedded, {.mixer = attention});
}

// "Dynamic" scaling with a fixed alpha is only a larger base. Such models hold 256k tokens, whatever their config says.
void fold_alpha_into_base(const Conversion& model) {
  const Settings rope = rope_section(model.config());
  const double alpha = rope.number_or("alpha", 0);
  if (alpha == 0 || rope.text_or("rope_type", rope.text_or("type", "")) != "dynamic") return;
  const Settings written = model.written();
  const double channels = written.count("rope.dimension_count");
  const int context = std::max(written.count("context_length", kMaxContext), 256 * 1024);
  model.set_number("rope.freq_base", written.positive("rope.freq_base") * std::pow(alpha, channels / (channels - 2)));
  model.set("rope.scaling.type", "none");
  model.set_number("rope.scaling.factor", 1);
  model.set_count("rope.scaling.original_context_length", context);
  model.set_count("context_length", context);
}

void map(const Conversion& model) {
  map_decoder_keys(model, {.epsilon = 1e-5});
  map_rope(model);
  fold_alpha_into_base(model);
  for (const Conversion& layer : map_decoder_tensors(model)) {
    layer.map({{"self_attn.query_layernorm", "attn_q_norm"}, {"self_attn.key_layernorm", "attn_k_norm"}});
  }
}

}  // namespace

Family hunyuan_dense_family() { return {"hunyuan-dense", describe, {{"hunyuan_v1_dense", map}}}; }

}  // namespace khipu
