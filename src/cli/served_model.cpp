#include "cli/served_model.h"

#include "base/log.h"
#include "base/machine.h"
#include "engine/sampler.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

// Other models' requests move the process's memory too, so only this much of its growth is taken to be the new one's.
constexpr uint64_t kMostInUseWhenShared = 64 * kMiB;

void log_memory(const Model& model, const Engine& engine, const EngineOptions& options) {
  const MemoryPlan& plan = engine.memory_plan();
  log_info("{}: up to {} requests at once, of up to {} tokens each", model.description(), engine.max_running(),
           engine.context_length());
  log_info("memory limit {}: cache {}, repacked weights {}, scratch {}, buffers {}; beside it {} of mapped weights",
           format_bytes(plan.limit), format_bytes(plan.cache), format_bytes(plan.weights), format_bytes(plan.scratch),
           format_bytes(plan.in_use + plan.buffers), format_bytes(plan.mapped_weights));
  if (options.disk_bytes == 0 || model.network().encoder) return;
  log_info(
      "prompts and replies are cached in {}, up to {}. --cache-disk 0 turns that off, and `khipu cache clear` empties "
      "it",
      options.disk_folder.string(), format_bytes(options.disk_bytes));
}

// Each member may point into those above it.
struct ServedModel {
  ServedModel(const std::filesystem::path& path, const ServeOptions& options)
      : model(path, options.engine.model),
        tokenizer(model.metadata()),
        chat_template(template_for(model, tokenizer, options.chat_template.replacement)) {}

  const Model model;
  const Tokenizer tokenizer;
  const ChatTemplate chat_template;
  std::optional<Engine> engine;
  std::optional<server::Service> service;
};

}  // namespace

std::shared_ptr<server::Service> open_service(ServeOptions options) {
  const ModelSource& source = options.source;
  const std::filesystem::path path = resolve_model(source);
  options.drafts.resolve(source, options.engine.model);
  const uint64_t bare = private_memory();
  const auto served = std::make_shared<ServedModel>(path, options);
  const Model& model = served->model;

  server::ServiceOptions& settings = options.service;
  settings.model_name = !source.repository.empty()
                            ? source.repository
                            : (source.path / "").lexically_normal().parent_path().filename().string();
  settings.sampling = options.sampling.applied_to(model_sampling_defaults(model.metadata()));
  const Sampler checked(settings.sampling, served->tokenizer);
  settings.template_variables = options.chat_template.variables;
  options.engine.embeds |= !model.network().writes_text();
  MemoryWishes& memory = options.engine.memory;
  memory.in_use =
      std::min(std::max(private_memory(), bare) - bare, memory.sharers > 1 ? kMostInUseWhenShared : UINT64_MAX);
  memory.buffers = true;

  Engine& engine = served->engine.emplace(model, served->tokenizer, options.engine);
  engine.grammar_for(settings.reply, settings.rule);  // a faulty one stops the start
  log_memory(model, engine, options.engine);
  return {served,
          &served->service.emplace(model, served->tokenizer, served->chat_template, engine, std::move(settings))};
}

}  // namespace khipu
