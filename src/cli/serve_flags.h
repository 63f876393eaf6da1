// The flags of `serve`.
#pragma once

#include "cli/draft_flags.h"
#include "cli/model_source.h"
#include "cli/sampling_flags.h"
#include "cli/template_flags.h"
#include "server/guard.h"
#include "server/http/listener.h"
#include "server/service.h"
#include "server/shelf.h"

namespace khipu {

struct ServeOptions {
  ModelSource source;
  EngineOptions engine;
  DraftFlags drafts;
  TemplateChoice chat_template;
  SamplingFlags sampling;
  server::ListenerOptions listener;
  server::GuardOptions guard;
  std::string prefix;
  server::ServiceOptions service;
  // For when no model is named.
  server::ShelfOptions shelf;
  std::filesystem::path models_folder;

  bool names_model() const { return !source.path.empty() || !source.repository.empty(); }
};

void parse_serve_flags(Flags& flags, ServeOptions& options);

// The rest of llama-server's flags. One that tunes its insides gets a notice, and one that asks for more is refused.
void add_server_compatibility_flags(Flags& flags);

}  // namespace khipu
