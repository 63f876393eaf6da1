// Where drafts come from, and how long they may be.
#pragma once

#include "cli/model_source.h"
#include "engine/draft.h"

namespace khipu {

struct ModelOptions;

struct DraftFlags {
  void add_to(Flags& flags, DraftOptions& options);
  // Downloads or imports the draft model as `source` says for the main one, and names it in `model`.
  void resolve(const ModelSource& source, ModelOptions& model) const;

  std::filesystem::path path;
  std::string repository;
  bool from_model = true;  // if one is named
  bool from_own_layers = false;
};

}  // namespace khipu
