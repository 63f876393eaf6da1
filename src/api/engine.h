// An engine's handle.
#pragma once

#include "api/model.h"
#include "engine/engine.h"

struct khipu_engine {
  khipu_engine(std::shared_ptr<const khipu::api::LoadedModel> source, const khipu::EngineOptions& options);

  std::shared_ptr<const khipu::api::LoadedModel> loaded;
  khipu::Model model;
  khipu::Engine engine;
  std::vector<const char*> gpus;
};

namespace khipu::api {

// Gives the engine's own kinds of error their statuses.
void with_engine_statuses(const std::function<void()>& body);

}  // namespace khipu::api
