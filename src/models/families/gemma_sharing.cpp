#include "models/families/gemma_sharing.h"

#include <cmath>
#include <numbers>

namespace khipu {
namespace {

constexpr std::string_view kSharedLayers = "attention.shared_kv_layers";

// llama.cpp does not read this count from Gemma 3n files, and early ones hold it as a float.
int storing_layers(const Scope& model) {
  const auto layers = static_cast<int>(model.layers().size());
  const double shared = model.number_or(kSharedLayers, 0);
  if (shared >= layers || shared != std::trunc(shared)) model.fail_damaged(kSharedLayers, "a count below block_count");
  return layers - static_cast<int>(shared);
}

Heads project_needed(const Scope& layer, Value input, const HeadSizes& sizes, bool stores, Window window) {
  // A full layer without attn_v makes its values from the projected keys.
  const bool has_values = stores && (window != Window{} || layer.has_module("attn_v"));
  if (has_values || layer.has_module("attn_qkv")) return project_heads(layer, input, sizes);
  Heads heads{sizes, project(layer, "attn_q", input, sizes.query_heads * sizes.key_width)};
  if (stores) heads.values = heads.keys = project(layer, "attn_k", input, sizes.key_heads * sizes.key_width);
  return heads;
}

// llama.cpp needs a row for every token. transformers gives row 0 to the tokens past the table's end.
TensorRows extended(TensorRows table, int64_t rows) {
  const int64_t known = table.shape.size() == 2 ? table.shape[0] : 0;
  if (known == 0 || known >= rows) return table;
  return picked({.from = known, .count = rows},
                [known](int64_t row) { return row < known ? row : 0; })(std::move(table));
}

}  // namespace

SharingAttention::SharingAttention(const Scope& model, int usual_period)
    : rule_{.size = 512, .period = usual_period},
      window_head_width_(model.count_or("attention.key_length_swa", head_width(model), kMaxHeadWidth)),
      storing_layers_(storing_layers(model)),
      rotaries_(model, window_head_width_) {}

SharingAttention::SharingAttention(const Scope& assistant, const SharingAttention& target)
    : rule_(target.rule_),
      window_head_width_(target.window_head_width_),
      storing_layers_(0),
      drafts_(true),
      rotaries_(assistant, window_head_width_),
      full_track_(target.full_track_),
      window_track_(target.window_track_) {}

Value SharingAttention::operator()(const Scope& layer, Value input) {
  HeadSizes sizes = head_sizes(layer);
  Attend how = usual_attend(layer, sizes, rule_);
  const bool is_full = how.window == Window{};
  if (!is_full) sizes.key_width = window_head_width_;
  sizes.value_width = sizes.key_width;

  const bool stores = layer.index() < storing_layers_;
  const Heads heads = project_needed(layer, input, sizes, stores, how.window);
  std::optional<int>& track = is_full ? full_track_ : window_track_;
  if (stores) {
    track = store(layer, heads, how.window);
  } else {
    layer.ignore("attn_k");
    layer.ignore("attn_v");
  }
  if (!track) layer.fail_damaged(kSharedLayers, "so few that a layer of each type stores its keys");
  how.track = *track;
  how.scale = 1;
  how.earlier_only = drafts_;
  const Value queries = layer.add(norm(layer, Norm::Kind::kRms, "attn_q_norm", sizes.key_width), {heads.queries});
  return project_output(layer, layer.add(how, {rotate(layer, queries, sizes.key_width, rotaries_.of(how.window))}));
}

int SharingAttention::store(const Scope& layer, const Heads& projected, Window window) const {
  const int width = projected.sizes.key_width;
  const Value keys = layer.add(norm(layer, Norm::Kind::kRms, "attn_k_norm", width), {projected.keys});
  const Heads stored{.sizes = projected.sizes,
                     .keys = rotate(layer, keys, width, rotaries_.of(window)),
                     .values = normalise_runs(layer, projected.values, width)};
  return store_heads(layer, stored, window);
}

Value embed_for_layers(const Scope& model, Value embedded, int width) {
  const int total = width * static_cast<int>(model.layers().size());
  const Value rows = model.add(Lookup{.table = model.table("per_layer_token_embd", total),
                                      .key = Lookup::Key::kToken,
                                      .factor = static_cast<float>(std::sqrt(width)),
                                      .optional = true});
  const Value projected =
      scaled(model, project(model, "per_layer_model_proj", embedded, total), 1 / std::sqrt(embedded.width));
  const Value normed = model.add(norm(model, Norm::Kind::kRms, "per_layer_proj_norm", width), {projected});
  return scaled(model, model.add(Add{}, {normed, rows}), 1 / std::numbers::sqrt2);
}

Value gate_layer_embedding(const Scope& layer, Value input, Value layer_embeddings, int width) {
  const Value own = layer.add(Slice{layer.index() * width, width}, {layer_embeddings});
  const Value gated = layer.add(Activate{Activation::kGeluTanh}, {project(layer, "inp_gate", input, width), own});
  return normalise(layer, "post_norm", project(layer, "proj", gated, input.width));
}

int map_sharing_keys(const Conversion& text, const std::vector<bool>& slides, int usual_window, int usual_shared) {
  constexpr std::string_view kShared = "num_kv_shared_layers";
  const Settings& config = text.config();
  const auto layers = static_cast<int>(slides.size());
  const int shared = usual_shared == kAllShare ? layers
                     : config.has(kShared)     ? config.count_or_zero(kShared)
                                               : usual_shared;
  if (shared >= layers && usual_shared != kAllShare) config.fail_damaged(kShared, "below num_hidden_layers");
  text.set_count(kSharedLayers, shared);
  text.set_count("attention.sliding_window", config.count_or("sliding_window", usual_window, kMaxContext));
  text.set("attention.sliding_window_pattern", slides);
  return layers - shared;
}

void map_sharing_attention(const Conversion& layer, bool stores, bool values_are_keys) {
  layer.map({{"self_attn.q_proj", "attn_q"}, {"self_attn.q_norm", "attn_q_norm"}, {"self_attn.o_proj", "attn_output"}});
  if (!stores) {
    layer.ignore("self_attn.k_");
    layer.ignore("self_attn.v_");
    return;
  }
  layer.map({{"self_attn.k_proj", "attn_k"}, {"self_attn.k_norm", "attn_k_norm"}});
  if (!values_are_keys) layer.map({{"self_attn.v_proj", "attn_v"}});
}

void map_layer_embeddings(const Conversion& text, const std::vector<Conversion>& layers) {
  const int64_t tokens = text.take("embed_tokens.weight").matrix().rows;
  text.add("per_layer_token_embd.weight", extended(unchanged(text.take("embed_tokens_per_layer.weight")), tokens));
  text.map(
      {{"per_layer_model_projection", "per_layer_model_proj"}, {"per_layer_projection_norm", "per_layer_proj_norm"}});
  for (const Conversion& layer : layers) {
    layer.map({{"per_layer_input_gate", "inp_gate"},
               {"per_layer_projection", "proj"},
               {"post_per_layer_input_norm", "post_norm"}});
  }
}

}  // namespace khipu
