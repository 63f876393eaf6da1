// A context's handle: the engine's Context, with its sequences by id and its last outputs.
#pragma once

#include <map>
#include <optional>

#include "api/model.h"
#include "api/outputs.h"
#include "memory/saved_state.h"

namespace khipu::api {

// It has only those that hold tokens or a source, so an id that is no longer used costs nothing.
using Sequences = std::map<int, Sequence>;

inline bool holds_nothing(const Sequence& sequence) { return sequence.length() == 0 && !sequence.source(); }

// khipu_context_options, checked.
struct ContextSettings {
  ModelOptions model;
  ContextOptions context;
  int max_sequences = 0;
};

ContextSettings read_settings(const LoadedModel& source, const khipu_context_options* options);

}  // namespace khipu::api

// Members are in the order of their dependence: each may point into those above it.
struct khipu_context {
  static constexpr const char* kName = "context";

  khipu_context(std::shared_ptr<const khipu::api::LoadedModel> source, khipu::api::ContextSettings chosen,
                khipu::Model described);

  bool allows(khipu_sequence id) const { return id >= 0 && id <= highest_id(); }
  khipu_sequence highest_id() const { return settings.max_sequences == 0 ? INT32_MAX : settings.max_sequences - 1; }
  void check_id(khipu_sequence id) const;
  // Checks the id, and gives `empty` if it is not in use.
  const khipu::Sequence& sequence(khipu_sequence id) const;
  // Puts each in the place of its id. It cannot fail.
  void replace(khipu::api::Sequences changed);

  const std::shared_ptr<const khipu::api::LoadedModel> loaded;
  const khipu::api::ContextSettings settings;
  const khipu::Model model;
  khipu::Context engine;
  const khipu::Sequence empty;
  khipu::api::Sequences sequences;
  khipu::api::Outputs outputs;
  mutable std::optional<khipu::StateIdentity> identity;  // found at the first save or restore
  mutable std::atomic<bool> busy = false;
};
