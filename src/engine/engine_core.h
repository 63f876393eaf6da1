// What the files that implement Engine share.
#pragma once

#include <thread>

#include "engine/drafter.h"
#include "engine/engine.h"
#include "engine/scheduler.h"
#include "memory/saved_state.h"

namespace khipu {

struct Engine::Core {
  // Tickets share it, since they may outlive the engine.
  struct Inbox {
    void wake(std::function<void()> work = {});

    std::mutex mutex;
    std::condition_variable woken;
    bool has_news = false;
    std::vector<std::function<void()>> posted;  // to be run on the engine's thread
  };

  Core(const Model& given_model, const Tokenizer& given_tokenizer, const EngineOptions& given);

  // Throws unless a text of this length fits the context and the memory.
  void check_fits(size_t tokens) const;
  size_t source_bytes(size_t tokens) const;
  void count(const std::function<void(EngineStats&)>& change);
  void serve();
  bool take_news(std::chrono::milliseconds patience);
  Scheduler::Stepper stepper();

  const Model& model;
  const Tokenizer& tokenizer;
  const EngineOptions options;
  const MemoryPlan plan;
  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  ReplyGrammars grammars;
  mutable std::mutex stats_mutex;
  EngineStats stats;

  // Only the engine's thread changes these.
  Context context;
  const DraftCosts draft_costs;
  std::optional<Embedder> embedder;
  // The last input of an encoder, which is reused whole or not at all.
  struct Encoded {
    Owner owner = 0;
    std::vector<Token> tokens;
    std::shared_ptr<const Source> source;
  } encoded;
  int denoising = 0;  // replies of a diffusion model that are under way
  PromptCache cache;
  Scheduler scheduler;
  bool stopping = false;
  std::thread thread;
};

std::shared_ptr<Job> make_reply_job(Engine::Core& core, ReplyRequest request, std::shared_ptr<Ticket> ticket);
// For a diffusion model. Throws if the request does not fit, or asks for what such a model cannot do.
std::shared_ptr<Errand> make_denoising_errand(Engine::Core& core, ReplyRequest request, std::shared_ptr<Ticket> ticket);

}  // namespace khipu
