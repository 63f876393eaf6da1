// What an engine does beside replies: embeddings, and texts to and from files.
#include "base/files.h"
#include "base/mapping.h"
#include "engine/engine_core.h"
#include "models/identity.h"

namespace khipu {
namespace {

using Core = Engine::Core;

// An outcome that is done at the latest when this goes, so that nobody waits for ever.
class Promise {
 public:
  explicit Promise(std::shared_ptr<Outcome> outcome) : outcome_(std::move(outcome)) {}
  Promise(const Promise&) = delete;
  Promise& operator=(const Promise&) = delete;
  ~Promise() {
    if (!kept_ && outcome_->failure.empty()) outcome_->failure = "the work was given up";
    outcome_->done = true;
    if (outcome_->on_done) outcome_->on_done();
  }

  Outcome& outcome() const { return *outcome_; }
  void keep() { kept_ = true; }
  bool attempt(const std::function<void()>& work) const try {
    work();
    return true;
  } catch (const std::exception& failure) {
    outcome_->failure = failure.what();
    return false;
  }

 private:
  std::shared_ptr<Outcome> outcome_;
  bool kept_ = false;
};

// A step's worth of inputs at a time, so that other requests go on between them.
class EmbedErrand final : public Errand {
 public:
  EmbedErrand(Core& core, std::vector<EmbeddingInput> inputs, std::shared_ptr<Outcome> outcome)
      : core_(core), inputs_(std::move(inputs)), promise_(std::move(outcome)) {}

  size_t bytes_of(const EmbeddingInput& input) const {
    const Network& network = core_.model.network();
    if (network.encoder) return core_.source_bytes(input.tokens.size());
    return sequence_bytes(network.memory, {.keep_windows = true}, static_cast<int>(input.tokens.size())) + kPageRows;
  }

  size_t bytes() const override {
    size_t bytes = 0;
    for (const EmbeddingInput& input : part()) bytes += bytes_of(input);
    return bytes;
  }

  bool run() override {
    Outcome& outcome = promise_.outcome();
    const std::span<const EmbeddingInput> inputs = part();
    const auto start = std::chrono::steady_clock::now();
    const auto embed = [&] {
      for (auto& vector : core_.embedder.value().embed(inputs, [&] { return outcome.cancelled.load(); })) {
        outcome.vectors.push_back(std::move(vector));
      }
    };
    if (!promise_.attempt(embed) || outcome.cancelled) return false;
    core_.count([&](EngineStats& totals) {
      ++totals.steps;
      totals.sequences_in_steps += inputs.size();
      for (const EmbeddingInput& input : inputs) totals.computed_tokens += input.tokens.size();
      totals.prompt_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    });
    if (outcome.vectors.size() < inputs_.size()) return true;
    promise_.keep();
    return false;
  }

 private:
  std::span<const EmbeddingInput> part() const {
    const auto rest = std::span(inputs_).subspan(promise_.outcome().vectors.size());
    size_t count = 0;
    for (size_t tokens = 0, bytes = 0; count < rest.size(); ++count) {
      tokens += rest[count].tokens.size();
      bytes += bytes_of(rest[count]);
      const bool fits =
          tokens <= static_cast<size_t>(core_.plan.context.step_tokens) && bytes <= core_.cache.limit() / 4;
      if (count > 0 && !fits) break;
    }
    return rest.first(count);
  }

  Core& core_;
  std::vector<EmbeddingInput> inputs_;
  Promise promise_;
};

class SaveJob final : public Job {
 public:
  SaveJob(Core& core, std::filesystem::path file, std::shared_ptr<Outcome> outcome)
      : core_(core), file_(std::move(file)), promise_(std::make_shared<Promise>(std::move(outcome))) {
    wants_reply = false;
  }

  bool cancelled() const override { return promise_->outcome().cancelled; }
  bool choose(std::span<const float> /*logits*/) override { return false; }

  void ended(Ending ending, const Sequence* sequence) override {
    if (ending != Ending::kFinished) return;
    const auto write = [&core = core_, file = file_, promise = promise_, copy = *sequence] {
      const bool written = promise->attempt([&] {
        OutputFile output(file);
        save_state({{0, &copy}}, SavedPart::kWhole, state_identity(core.model, core.options.model),
                   [&](std::span<const std::byte> bytes) { output.write(bytes); });
        promise->outcome().bytes = output.size();
        output.commit();
      });
      if (written) promise->keep();
    };
    core_.cache.in_background(0, write, [] {});
  }

 private:
  Core& core_;
  std::filesystem::path file_;
  std::shared_ptr<Promise> promise_;
};

class RestoreErrand final : public Errand {
 public:
  RestoreErrand(Core& core, Owner owner, const std::filesystem::path& file, std::shared_ptr<Outcome> outcome)
      : core_(core), work_(new Work{owner, Mapping::of_file(file), Promise(std::move(outcome))}) {}

  // Its last pages are not full.
  size_t bytes() const override { return std::min(work_->file.size() + core_.cache.footprint(1), core_.cache.limit()); }

  bool run() override {
    core_.cache.in_background(
        bytes(), [&core = core_, work = work_] { work->promise.attempt([&] { read(core, *work); }); },
        [&core = core_, work = work_] {
          if (work->restored.sequences.empty()) return;
          core.cache.adopt(work->owner, std::move(work->restored.sequences.begin()->second));
          work->promise.keep();
        });
    return false;
  }

 private:
  struct Work {
    Owner owner;
    Mapping file;
    Promise promise;
    RestoredState restored;
  };

  static void read(Core& core, Work& work) {
    RestoredState restored = restore_state(work.file.bytes(), core.context.memory(),
                                           {.identity = state_identity(core.model, core.options.model),
                                            .max_length = core.context.options().context_length});
    if (restored.sequences.size() != 1) fail("the file holds {} sequences, not one", restored.sequences.size());
    const Sequence& sequence = restored.sequences.begin()->second;
    if (!sequence.is_plain()) fail("the file's sequence has been edited, so its rows do not follow from its tokens");
    work.promise.outcome().tokens.assign(sequence.tokens().begin(), sequence.tokens().end());
    work.promise.outcome().bytes = restored.bytes;
    work.restored = std::move(restored);
  }

  Core& core_;
  std::shared_ptr<Work> work_;
};

void post(Core& core, std::shared_ptr<Errand> errand) {
  core.inbox->wake([&core, errand = std::move(errand)] { core.scheduler.add(errand); });
}

}  // namespace

void Engine::embed(std::vector<EmbeddingInput> inputs, std::shared_ptr<Outcome> outcome) {
  embedder().check(inputs);
  for (const EmbeddingInput& input : inputs) core_->check_fits(input.tokens.size());
  post(*core_, std::make_shared<EmbedErrand>(*core_, std::move(inputs), std::move(outcome)));
}

void Engine::save(uint64_t owner, std::vector<Token> tokens, const std::filesystem::path& file,
                  std::shared_ptr<Outcome> outcome) {
  if (core_->model.network().encoder) fail("a model with an encoder keeps no text that could be saved");
  core_->check_fits(tokens.size());
  const auto job = std::make_shared<SaveJob>(*core_, file, std::move(outcome));
  job->owner = owner;
  job->tokens = std::move(tokens);
  core_->inbox->wake([&core = *core_, job] { core.scheduler.add(job); });
}

void Engine::restore(uint64_t owner, const std::filesystem::path& file, std::shared_ptr<Outcome> outcome) {
  post(*core_, std::make_shared<RestoreErrand>(*core_, owner, file, std::move(outcome)));
}

void Engine::forget(uint64_t owner, std::vector<Token> tokens, std::shared_ptr<Outcome> outcome) {
  core_->inbox->wake(
      [&core = *core_, owner, text = std::move(tokens), promise = std::make_shared<Promise>(std::move(outcome))] {
        core.cache.forget(owner, text, [promise] { promise->keep(); });
      });
}

void Engine::picture_cache(uint64_t owner, std::shared_ptr<Outcome> outcome) {
  core_->inbox->wake([&core = *core_, owner, promise = std::make_shared<Promise>(std::move(outcome))] {
    core.cache.picture(owner, [promise](CachePicture picture) {
      promise->outcome().picture = std::move(picture);
      promise->keep();
    });
  });
}

}  // namespace khipu
