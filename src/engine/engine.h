// Requests in, tokens out: a model's context, its cache and its scheduler, on a thread of their own.
#pragma once

#include <array>
#include <filesystem>

#include "engine/draft.h"
#include "engine/embedder.h"
#include "engine/memory_plan.h"
#include "engine/reply_grammar.h"
#include "engine/ticket.h"
#include "memory/cache/cache_picture.h"
#include "models/model.h"

namespace khipu {

struct EngineOptions {
  ModelOptions model;      // those that it was opened with
  ContextOptions context;  // `context_length` comes from the model
  MemoryWishes memory;
  int max_running = 32;
  uint64_t disk_bytes = 0;            // 0: no disk cache
  std::filesystem::path disk_folder;  // empty: the usual one
  bool embeds = false;
  std::optional<Pooling> pooling;
  DraftOptions drafts;
};

class PromptTooLong : public Error {
 public:
  PromptTooLong(size_t tokens, int limit);

  size_t prompt_tokens;
  int context_length;
};

// Too many requests are waiting. It may be tried again.
class QueueFull : public Error {
 public:
  using Error::Error;
};

struct EngineStats {
  int running = 0, waiting = 0;
  uint64_t computed_tokens = 0, reused_tokens = 0, generated_tokens = 0;
  double prompt_seconds = 0, generation_seconds = 0;
  uint64_t steps = 0, sequences_in_steps = 0, longest_sequence = 0, pauses = 0;
  uint64_t drafted_tokens = 0, accepted_drafts = 0, verified_drafts = 0;  // the last counts runs of them
  std::array<uint64_t, std::size(Miss::kNames)> misses{};                 // requests, by Miss::Kind
  uint64_t cache_bytes = 0, disk_bytes = 0, disk_written_bytes = 0, disk_read_tokens = 0;

  // One that has ended, with `length` tokens in all.
  void add_reply(const ReplyCounts& counts, size_t length);
};

// What an operation other than a reply comes to. Set `cancelled` if it is no longer wanted.
struct Outcome {
  std::atomic<bool> done = false, cancelled = false;
  std::function<void()> on_done;  // called on the engine's thread

  // Once it is done.
  std::string failure;  // empty if there was none
  std::vector<std::vector<float>> vectors;
  std::vector<Token> tokens;
  uint64_t bytes = 0;
  CachePicture picture;
};

// Any thread may call it. The model and the tokenizer must outlive it.
class Engine {
 public:
  static constexpr int kMaxRunning = 1024, kMaxWaiting = 2048;

  Engine(const Model& model, const Tokenizer& tokenizer, const EngineOptions& options);
  // Cancels what is under way, and writes the cache to the disk.
  ~Engine();

  // For the rule and the format's calls. Null if there are neither. Throws if the rule is faulty.
  std::shared_ptr<const ReplyGrammar> grammar_for(const ReplyOptions& options, const std::optional<AnswerRule>& rule);
  // A prompt that is empty, too long for the context or too large for the memory is refused before any work.
  std::shared_ptr<Ticket> submit(ReplyRequest request);

  // Under which the cache keeps an owner's texts that were read with these ReplyOptions::adapter_scales.
  uint64_t cache_owner(uint64_t owner, std::span<const float> adapter_scales) const;

  // Gives `vectors`. Needs `embeds`.
  void embed(std::vector<EmbeddingInput> inputs, std::shared_ptr<Outcome> outcome);
  bool embeds() const;
  const Embedder& embedder() const;

  // Writes the saved state of a text, reading whatever of it the cache lacks. Gives `bytes`.
  void save(uint64_t owner, std::vector<Token> tokens, const std::filesystem::path& file,
            std::shared_ptr<Outcome> outcome);
  // Puts a saved text into the cache. Gives `tokens` and `bytes`.
  void restore(uint64_t owner, const std::filesystem::path& file, std::shared_ptr<Outcome> outcome);
  // Drops as much of a text's end as no other text shares, from the memory and from the disk.
  void forget(uint64_t owner, std::vector<Token> tokens, std::shared_ptr<Outcome> outcome);

  // Gives `picture`.
  void picture_cache(uint64_t owner, std::shared_ptr<Outcome> outcome);

  EngineStats stats() const;
  uint64_t disk_limit() const;  // 0 if there is no disk cache
  const MemoryPlan& memory_plan() const;
  int context_length() const;
  int max_running() const;
  bool drafts() const;
  const EngineOptions& options() const;

  struct Core;

 private:
  std::unique_ptr<Core> core_;
};

}  // namespace khipu
