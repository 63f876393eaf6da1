// Making an engine, and the calls on it that wait for their work.
#include "api/engine.h"

#include <unistd.h>

#include <future>

#include "api/context.h"

using namespace khipu;
using namespace khipu::api;

namespace {

std::vector<AdapterFile> read_adapters(const khipu_engine_options& given) {
  std::vector<AdapterFile> adapters;
  for (const std::string& path : texts_of(given.adapters, given.adapter_count, "adapters")) {
    const float scale = given.adapter_scales == nullptr ? 1 : given.adapter_scales[adapters.size()];
    check_range(scale, -AdapterFile::kMaxScale, AdapterFile::kMaxScale, "adapter_scales");
    if (access(path.c_str(), R_OK) != 0) fail_with(KHIPU_FILE_ERROR, "cannot open {}: {}", path, errno_text());
    adapters.push_back({path, scale});
  }
  return adapters;
}

GpuWishes read_gpu_wishes(const khipu_engine_options& given) {
  static_assert(KHIPU_LAYERS_THAT_FIT == GpuWishes::kAsManyAsFit);
  check_range(given.gpu_layers, KHIPU_LAYERS_THAT_FIT, INT32_MAX, "gpu_layers");
  check_range(given.cpu_expert_layers, 0, INT32_MAX, "cpu_expert_layers");
  GpuWishes wishes{.layers = given.gpu_layers, .cpu_expert_layers = given.cpu_expert_layers};
  if (given.gpu_count > 0) wishes.devices = texts_of(given.gpus, given.gpu_count, "gpus");
  return wishes;
}

EngineOptions read_engine_options(const LoadedModel& model, const khipu_engine_options* options) {
  const khipu_engine_options given = read_struct(options, "options");
  check_range(given.max_running, 0, Engine::kMaxRunning, "max_running");
  check_range(given.pooling, KHIPU_POOLING_DEFAULT, KHIPU_POOLING_RANK, "pooling");
  ContextSettings settings = read_settings(model, given.context);
  EngineOptions chosen{.model = std::move(settings.model),
                       .context = std::move(settings.context),
                       .memory = {.limit = given.memory_limit},
                       .disk_bytes = given.disk_bytes,
                       .embeds = given.embeds || !model.described().network().writes_text()};
  chosen.model.adapters = read_adapters(given);
  chosen.context.memory = {};
  chosen.context.gpus = read_gpu_wishes(given);
  if (given.max_running > 0) chosen.max_running = given.max_running;
  if (given.cache_folder != nullptr) chosen.disk_folder = std::filesystem::absolute(given.cache_folder) / "prompts";
  if (given.pooling != KHIPU_POOLING_DEFAULT) chosen.pooling = static_cast<Pooling>(given.pooling - KHIPU_POOLING_NONE);
  return chosen;
}

std::vector<EmbeddingInput> read_inputs(const LoadedModel& model, const khipu_embedding_inputs* inputs) {
  const khipu_embedding_inputs given = read_struct(&required(inputs, "inputs"), "inputs");
  std::vector<EmbeddingInput> all;
  const Token* next = given.tokens;
  for (const size_t length : array_of(given.lengths, given.count, "lengths")) {
    const std::span<const Token> tokens = array_of(next, length, "tokens");
    check_tokens(tokens, model.tokenizer());
    all.push_back(
        {{tokens.begin(), tokens.end()}, given.second_starts == nullptr ? SIZE_MAX : given.second_starts[all.size()]});
    next += length;
  }
  return all;
}

// start(outcome). A failure of the work has that status.
template <class Start>
std::shared_ptr<Outcome> wait_for(khipu_status status, const Start& start) {
  const auto outcome = std::make_shared<Outcome>();
  const auto done = std::make_shared<std::promise<void>>();
  outcome->on_done = [done] { done->set_value(); };
  with_engine_statuses([&] { start(outcome); });
  done->get_future().wait();
  if (!outcome->failure.empty()) throw Failure(status, outcome->failure);
  return outcome;
}

}  // namespace

void api::with_engine_statuses(const std::function<void()>& body) try { body(); } catch (const PromptTooLong& error) {
  throw Failure(KHIPU_CONTEXT_FULL, error.what());
} catch (const QueueFull& error) {
  throw Failure(KHIPU_BUSY, error.what());
}

khipu_engine::khipu_engine(std::shared_ptr<const LoadedModel> source, const EngineOptions& options)
    : loaded(std::move(source)),
      model(loaded->described().file(), options.model),
      engine(model, loaded->tokenizer(), options) {
  for (const GpuShare& share : engine.memory_plan().network.gpus) gpus.push_back(share.name.c_str());
}

khipu_status khipu_engine_create(const khipu_model* model, const khipu_engine_options* options, khipu_engine** engine) {
  return guarded([&] {
    required(engine, "engine") = nullptr;
    const EngineOptions chosen = read_engine_options(loaded(model), options);
    *engine = new khipu_engine(model->loaded, chosen);
  });
}

void khipu_engine_free(khipu_engine* engine) { delete engine; }

khipu_status khipu_engine_get_info(const khipu_engine* engine, khipu_engine_info* info) {
  return guarded([&] {
    const Engine& inner = required(engine, "engine").engine;
    write_struct({.context_length = inner.context_length(),
                  .max_running = inner.max_running(),
                  .pooling = inner.embeds() ? KHIPU_POOLING_NONE + static_cast<int>(inner.embedder().pooling()) : 0,
                  .embedding_width = inner.embeds() ? inner.embedder().width() : 0,
                  .gpus = engine->gpus.data(),
                  .gpu_count = engine->gpus.size()},
                 info, "info");
  });
}

khipu_status khipu_engine_embed(khipu_engine* engine, const khipu_embedding_inputs* inputs, int32_t norm, float* values,
                                size_t capacity, size_t* count) {
  return guarded([&] {
    Engine& inner = required(engine, "engine").engine;
    required(count, "count");
    check_range(norm, KHIPU_NORM_NONE, INT32_MAX, "norm");
    check_array(values, capacity, sizeof(float), "values");
    std::vector<EmbeddingInput> all = read_inputs(*engine->loaded, inputs);
    if (!inner.embeds()) fail_with(KHIPU_REFUSED, "this engine was not made with `embeds`");
    const size_t width = inner.embedder().width();
    size_t vectors = 0;
    for (const EmbeddingInput& input : all) {
      vectors += inner.embedder().pooling() == Pooling::kNone ? input.tokens.size() : 1;
      if (std::ssize(input.tokens) > inner.context_length())
        throw Failure(KHIPU_CONTEXT_FULL, PromptTooLong(input.tokens.size(), inner.context_length()).what());
    }
    check_capacity(*count = vectors * width, capacity);
    const auto outcome = wait_for(KHIPU_REFUSED, [&](const auto& own) { inner.embed(std::move(all), own); });
    float* next = values;
    for (const std::vector<float>& vector : outcome->vectors) next = std::ranges::copy(vector, next).out;
    for (size_t vector = 0; vector < vectors; ++vector) normalise({values + vector * width, width}, norm);
  });
}

khipu_status khipu_engine_save_file(khipu_engine* engine, uint64_t owner, const khipu_token* tokens, size_t count,
                                    const char* path) {
  return guarded([&] {
    Engine& inner = required(engine, "engine").engine;
    const std::span<const Token> text = array_of(tokens, count, "tokens");
    check_tokens(text, engine->loaded->tokenizer());
    const std::filesystem::path file = required_text(path, "path");
    wait_for(KHIPU_FILE_ERROR, [&](const auto& own) { inner.save(owner, {text.begin(), text.end()}, file, own); });
  });
}

khipu_status khipu_engine_restore_file(khipu_engine* engine, uint64_t owner, const char* path, khipu_token* tokens,
                                       size_t capacity, size_t* count) {
  return guarded([&] {
    Engine& inner = required(engine, "engine").engine;
    check_array(tokens, capacity, sizeof(Token), "tokens");
    required(count, "count");
    const std::filesystem::path file = required_text(path, "path");
    const auto outcome = wait_for(
        KHIPU_BAD_STATE, [&](const auto& own) { blaming(KHIPU_FILE_ERROR, [&] { inner.restore(owner, file, own); }); });
    write_numbers(outcome->tokens, tokens, capacity, count);
  });
}
