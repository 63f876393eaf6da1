#include "models/drafting.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "models/family.h"

namespace khipu {
namespace {

// Relatives are padded to different sizes, and a base model may name a few of its spare tokens otherwise.
void check_vocabularies(const GgufFile& model, const GgufFile& draft) {
  constexpr size_t kMostDifferences = 512;
  const auto ours = model.metadata().get_array_or_empty<std::string_view>("tokenizer.ggml.tokens");
  const auto theirs = draft.metadata().get_array_or_empty<std::string_view>("tokenizer.ggml.tokens");
  const size_t shared = std::min(ours.size(), theirs.size());
  size_t differences = std::max(ours.size(), theirs.size()) - shared;
  for (size_t token = 0; token < shared; ++token) differences += ours[token] == theirs[token] ? 0 : 1;
  if (differences > std::min(kMostDifferences, shared / 8)) {
    fail("{} cannot draft for {}: {} tokens of their vocabularies differ. Choose a draft model of the same family",
         draft.source(), model.source(), differences);
  }
}

bool is_whole_model(const GgufFile& file) {
  const auto is_in_trunk = [](const GgufTensor& tensor) { return tensor.name.find("blk.0.") != std::string::npos; };
  return family_of(file.metadata()).output != Family::Output::kDrafts &&
         std::ranges::any_of(file.tensors(), is_in_trunk);
}

}  // namespace

// The cache types are shared. Overrides and RoPE settings are the model's alone.
Drafting::Drafting(Loading& model, const GgufFile* file)
    : model_(model), options_{.key_type = model.options.key_type, .value_type = model.options.value_type} {
  if (file == nullptr) {
    if (model.options.own_draft_layers) model.draft_top = &model;
    return;
  }
  check_vocabularies(model.file, *file);
  file_.emplace(
      Loading{.file = *file, .options = options_, .plan = model.plan, .context_length = model.context_length});
  const Scope whole(*file_, std::string(family_of(file->metadata()).architecture));
  file_->trained_context_length = whole.count("context_length", kMaxContext);
  file_->is_draft_model = is_whole_model(*file);
  if (!file_->is_draft_model) model.draft_top = &*file_;
}

void Drafting::describe_draft_model() {
  Loading& loading = file_.value();
  const Family& family = family_of(loading.file.metadata());
  const size_t first = loading.plan.described();
  const Value logits = family.describe(Scope(loading, std::string(family.architecture)));
  if (family.output != Family::Output::kLogits || loading.encoder) {
    fail("{} cannot draft, as it is not a decoder alone", loading.file.source());
  }
  model_.draft = {first, loading.plan.described(), logits};
}

void Drafting::finish(Value logits, Network& network) {
  PlanBuilder& plan = model_.plan;
  const size_t own_state = plan.memory().state_bytes;
  if (file_ && file_->is_draft_model && !model_.encoder) describe_draft_model();
  const Value hidden = model_.hidden.value_or(logits);
  if (!model_.draft) {
    network.decoder = plan.finish(logits, hidden);
    return;
  }
  const DraftNodes& draft = *model_.draft;
  network.decoder = plan.cut(logits, hidden, 0, draft.first_own);
  network.draft = {plan.cut(draft.logits, draft.logits, draft.first, plan.described()),
                   plan.memory().state_bytes > own_state, draft.keeps_position};
  plan.clear();
  if (network.decoder->known_tokens < logits.width) {
    fail("{} cannot draft for {}: it knows only {} of {} tokens", model_.options.draft_file.string(),
         model_.file.source(), network.decoder->known_tokens, logits.width);
  }
}

void Drafting::warn_if_unused(const Network& network) const {
  if (network.draft) return;
  if (file_) {
    log_warning("{} does not draft: khipu cannot run it with {}", file_->file.source(), model_.file.source());
  } else if (model_.options.own_draft_layers) {
    log_warning("{} has no MTP layers that khipu can draft with", model_.file.source());
  }
}

}  // namespace khipu
