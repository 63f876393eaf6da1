#include "cli/draft_flags.h"

#include "base/log.h"
#include "models/model.h"

namespace khipu {
namespace {

void choose_sources(const std::string& types, DraftFlags& drafts, DraftOptions& options) {
  options.from_ngrams = drafts.from_model = drafts.from_own_layers = false;
  for (const std::string& type : split_list(types)) {
    if (type == "none") continue;
    // llama.cpp's other kinds of n-grams are ways to find the same drafts.
    if (type.starts_with("ngram-")) {
      options.from_ngrams = true;
    } else if (type == "draft-simple" || type == "draft-mtp") {
      drafts.from_model = true;
      drafts.from_own_layers |= type == "draft-mtp";
    } else if (type.starts_with("draft-")) {
      log_warning("--spec-type {} is not supported, which changes no reply: n-grams draft in its place", type);
      options.from_ngrams = true;
    } else {
      fail("expected none, ngram-simple, draft-simple or draft-mtp, found \"{}\"", type);
    }
  }
}

// Longer drafts than a step has room for are cut, as are those that would not pay.
void add_length(Flags& flags, Flag flag, int& target) {
  flag.shown_default = show_value(target);
  flags.add_setter(flag, [&target](const std::string& text) {
    target = std::min(parse_as<int>(text), DraftOptions::kMaxTokens);
    if (target < 0) fail("expected at least 0, found {}", text);
  });
}

}  // namespace

void DraftFlags::add_to(Flags& flags, DraftOptions& options) {
  flags.group("Drafts, which make replies faster and never change them");
  flags.add_setter({"--spec-type", "TYPE,...",
                    "none, ngram-simple (the text's own repeats), draft-simple (-md) or draft-mtp (MTP layers)",
                    "LLAMA_ARG_SPEC_TYPE", "ngram-simple,draft-simple"},
                   [this, &options](const std::string& types) { choose_sources(types, *this, options); });
  flags.add({"-md,--model-draft,--spec-draft-model", "PATH",
             "a draft model, a Gemma 4 assistant or a file of MTP layers", "LLAMA_ARG_SPEC_DRAFT_MODEL"},
            path);
  flags.add({"-hfd,-hfrd,--hf-repo-draft,--spec-draft-hf", "USER/REPO[:QUANT]", "the same, on Hugging Face",
             "LLAMA_ARG_SPEC_DRAFT_HF_REPO"},
            repository);
  add_length(flags,
             {"--spec-draft-n-max,--draft,--draft-n,--draft-max", "N", "the longest draft from a model or MTP layers",
              "LLAMA_ARG_SPEC_DRAFT_N_MAX"},
             options.most_from_model);
  add_length(flags,
             {"--spec-draft-n-min,--draft-min,--draft-n-min", "N", "the shortest, even if it does not pay",
              "LLAMA_ARG_SPEC_DRAFT_N_MIN"},
             options.least_from_model);
  flags.add({"--spec-ngram-simple-size-n", "N", "the fewest tokens that must repeat for n-grams to draft"},
            options.least_match, 1, 1024);
  add_length(flags, {"--spec-ngram-simple-size-m", "N", "the longest draft from n-grams"}, options.most_from_ngrams);
}

void DraftFlags::resolve(const ModelSource& source, ModelOptions& model) const {
  model.own_draft_layers = from_own_layers;
  if (!from_model || (path.empty() && repository.empty())) return;
  if (!path.empty() && !repository.empty()) fail("both -md and -hfd name a draft model: give only one");
  model.draft_file = resolve_model({.path = path,
                                    .repository = repository,
                                    .token = source.token,
                                    .offline = source.offline,
                                    .import_type = source.import_type});
}

}  // namespace khipu
