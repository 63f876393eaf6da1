// gpt-oss: a short window on every other layer, a learned sink for each head, and biases throughout. Its experts have a
// clamped SwiGLU, and are published as 4-bit floats.
#include "models/blocks/decoder.h"
#include "models/blocks/experts.h"
#include "models/conversion/decoder_mapping.h"
#include "models/conversion/expert_mapping.h"
#include "models/conversion/mxfp4.h"
#include "models/conversion/rope_mapping.h"
#include "models/family.h"

namespace khipu {
namespace {

constexpr WindowRule kWindows{.size = 128, .period = 2};
constexpr double kRopeBase = 150000;

Value describe(const Scope& model) {
  const Value embedded = embed_tokens(model);
  RopeSettings rope = rope_settings(model, {.base = kRopeBase});
  rope.round_ramp = false;
  const Rotary rotary = add_rotary(model, Rope::Pairing::kHalves, rope);
  const auto attention = [&](const Scope& layer, Value input) {
    const Heads heads = rotate_heads(layer, project_heads(layer, input), rotary);
    Attend how = usual_attend(layer, heads.sizes, kWindows);
    how.sinks = layer.weights("attn_sinks", heads.sizes.query_heads);
    return attend(layer, heads, std::move(how));
  };
  const auto experts = [](const Scope& layer, Value input) {
    return mixture_of_experts(layer, input, {.activation = Activation::kClampedSwish});
  };
  return decode(model, embedded,
                {.mixer = attention, .feed_forward = experts, .feed_forward_norm = "post_attention_norm"});
}

// The outputs of gate_up_proj alternate, the gate's first.
void map_biased_experts(const Conversion& layer, int /*index*/) {
  const auto map = [&](const std::string& from, const std::string& to, int part, int parts) {
    const int64_t outputs = layer.written().count(parts == 1 ? "embedding_length" : "expert_feed_forward_length");
    const Transform its_outputs = picked({.axis = 1, .from = outputs * parts, .count = outputs},
                                         [=](int64_t output) { return output * parts + part; });
    const std::string name = "mlp.experts." + from;
    layer.add(to + ".bias", its_outputs(layer.take(name + "_bias")));
    if (layer.has(name + "_blocks")) {
      layer.add(to + ".weight", mxfp4_rows(layer.take(name + "_blocks"), layer.take(name + "_scales"), part, parts));
    } else {
      layer.add(to + ".weight", its_outputs(transposed(layer.take(name))));
    }
  };
  map_router(layer, "mlp");
  map("gate_up_proj", "ffn_gate_exps", 0, 2);
  map("gate_up_proj", "ffn_up_exps", 1, 2);
  map("down_proj", "ffn_down_exps", 0, 1);
}

void map_positions(const Conversion& model) {
  const Settings& config = model.config();
  const bool stated = config.has("sliding_window") || config.is_null("sliding_window");
  model.set_count("attention.sliding_window",
                  stated ? config.count_or_zero("sliding_window", kMaxContext) : kWindows.size);
  model.set("attention.sliding_window_pattern", window_layers(model, kWindows.period));
  map_rope(model, {.theta = kRopeBase, .round_ramp = false});
  if (config.has("rope_parameters") || config.has("rope_scaling")) return;
  // Here transformers' default is a whole set of YaRN settings.
  model.set("rope.scaling.type", "yarn");
  model.set_number("rope.scaling.factor", 32);
  model.set_count("rope.scaling.original_context_length", 4096);
}

void map(const Conversion& model) {
  const Settings& config = model.config();
  if (config.number_or("swiglu_limit", 7) != 7) config.fail_unsupported("swiglu_limit");
  if (config.number_or("swiglu_alpha", 1.702) != 1.702) config.fail_unsupported("swiglu_alpha");
  map_decoder_keys(model, {.layers = 36,
                           .width = 2880,
                           .feed_forward = 2880,
                           .heads = 64,
                           .key_heads = 8,
                           .head_width = 64,
                           .context = 131072,
                           .epsilon = 1e-5});
  map_expert_keys(model, /*usual_count=*/128, /*usual_used=*/4);
  model.set_count("expert_feed_forward_length", model.written().count("feed_forward_length"));
  map_positions(model);
  for (const Conversion& layer :
       map_decoder_tensors(model, {.feed_forward_norm = "post_attention_norm", .feed_forward = map_biased_experts})) {
    layer.add("attn_sinks.weight", layer.take("self_attn.sinks"));
  }
}

}  // namespace

Family gpt_oss_family() { return {"gpt-oss", describe, {{"gpt_oss", map}}}; }

}  // namespace khipu
