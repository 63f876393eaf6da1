#include "models/blocks/draft_layer.h"

#include "compute/ops/history.h"

namespace khipu {

// Only the last row is ever read. But a model that can resume at any token would lose that to a window.
DraftState::DraftState(const Scope& model, Value state)
    : model_(model),
      track_(model.add_track({.heads = 1,
                              .key_width = state.width,
                              .value_width = state.width,
                              .retention = Window::sliding(model.forgets() ? 2 : 0),
                              .values_in_keys = true},
                             Scope::Rounding::kToFloats)) {
  model.add(Store{track_}, {state});
  first_node_ = model.described();
}

Value DraftState::recall() const { return model_.add(Recall{track_}); }

void DraftState::finish(Value logits, Value state, bool keeps_position) const {
  model_.set_draft({first_node_, model_.described(), logits, keeps_position});
  model_.add(Store{track_}, {state});
}

Value normalise_draft(const Scope& model, const Scope& layer, Value input) {
  constexpr std::string_view kOwn = "nextn.shared_head_norm";
  return layer.has_module(kOwn) ? normalise(layer, kOwn, input) : normalise(model, "output_norm", input);
}

void add_draft_layer(const Scope& model, Value state,
                     const std::function<DraftResult(const Scope& layer, Value input)>& run) {
  const std::optional<Scope> found = model.draft_layer();
  if (!found) return;
  const Scope& layer = *found;
  const int width = model.count("embedding_length");
  const int streams = state.width / width;
  const auto own_or_shared = [&](std::string_view own, std::string_view shared) {
    const Shape shape = {width, model.vocabulary_size()};
    return layer.has_module(own) ? layer.matrix(own, shape) : model.matrix(shared, shape);
  };
  // States are stored after their norm, which keeps them within the range of F16.
  const auto normed = [&](Value rows) {
    return layer.add(norm(layer, Norm::Kind::kRms, "nextn.hnorm", width), {rows});
  };
  const DraftState states(model, normed(state));

  const Value token = normalise(
      layer, "nextn.enorm", layer.add(Lookup{own_or_shared("nextn.embed_tokens", "token_embd"), Lookup::Key::kToken}));
  const Value both = layer.add(Concat{streams}, {layer.add(Concat{}, std::vector(streams, token)), states.recall()});
  const HeadLinear narrow{std::vector(streams, layer.matrix("nextn.eh_proj", {2 * width, width}))};
  const DraftResult result = run(layer, layer.add(narrow, {both}));
  const Matrix head = own_or_shared("nextn.shared_head_head", model.has_module("output") ? "output" : "token_embd");
  const Value logits = layer.add(Linear{head}, {result.normed});
  states.finish(logits, normed(result.state));
}

Value decode_and_draft(const Scope& model, Value embedded, const Decoder& trunk, const Decoder& draft) {
  const Value hidden = run_layers(model, embedded, trunk);
  const Value logits = output_head(model, hidden, trunk.logits);
  add_draft_layer(model, hidden, [&](const Scope& layer, Value input) {
    const Value normed = normalise_draft(model, layer, decoder_layer(layer, input, draft));
    return DraftResult{normed, normed};
  });
  return logits;
}

}  // namespace khipu
