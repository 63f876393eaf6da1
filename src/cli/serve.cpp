#include <malloc.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/serve_flags.h"
#include "engine/sampler.h"
#include "memory/cache/disk_folder.h"
#include "server/router.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

sem_t stop_requested;
std::atomic<bool> serving = false, stopping = false;

// Until the model is loaded there is nothing to save. A second Ctrl-C gives up saving.
void note_stop(int number) {
  if (!serving) _exit(0);
  if (stopping.exchange(true) && number == SIGINT) _exit(128 + SIGINT);
  sem_post(&stop_requested);
}

void prepare_process() {
  sem_init(&stop_requested, 0, 0);
  struct sigaction action = {};
  action.sa_handler = note_stop;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  // A closed log or a full disk then fails one write.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // Left to itself, the allocator keeps for each thread the most that it ever needed.
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 256 * kKiB);
  mallopt(M_TRIM_THRESHOLD, kMiB);
}

// A service may have no home, and that is no reason not to serve.
void choose_disk_folder(EngineOptions& options) try {
  if (options.disk_bytes > 0) options.disk_folder = DiskFolder::default_path();
} catch (const Error& error) {
  log_warning("there is no disk cache: {}", error.what());
  options.disk_bytes = 0;
}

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

}  // namespace

int serve_command(Flags& flags) {
  ServeOptions options;
  parse_serve_flags(flags, options);
  prepare_process();
  // The port opens first: supervisors poll it while the model loads.
  server::Router router(options.guard, options.prefix);
  server::Listener listener(options.listener, router);
  if (!listener.is_loopback() && options.guard.keys.empty()) {
    log_warning("{} is open to other machines, and has no key: give --api-key", listener.url());
  }

  const std::filesystem::path path = resolve_model(options.source);
  options.drafts.resolve(options.source, options.engine.model);
  const uint64_t bare = private_memory();
  const Model model(path, options.engine.model);
  const Tokenizer tokenizer(model.metadata());
  const ChatTemplate chat_template(template_for(model, tokenizer, options.chat_template.replacement));
  server::ServiceOptions& settings = options.service;
  const ModelSource& source = options.source;
  settings.model_name = !source.repository.empty()
                            ? source.repository
                            : (source.path / "").lexically_normal().parent_path().filename().string();
  settings.sampling = options.sampling.applied_to(model_sampling_defaults(model.metadata()));
  const Sampler checked(settings.sampling, tokenizer);
  settings.template_variables = options.chat_template.variables;
  choose_disk_folder(options.engine);
  options.engine.embeds |= !model.network().writes_text();
  options.engine.memory.in_use = std::max(private_memory(), bare) - bare;
  options.engine.memory.buffers = true;

  Engine engine(model, tokenizer, options.engine);
  engine.grammar_for(settings.reply, settings.rule);  // a faulty one stops the start
  log_memory(model, engine, options.engine);
  server::Service service(model, tokenizer, chat_template, engine, std::move(settings));
  const std::string address = listener.url() + options.prefix;
  listener.set_max_body(service.max_body_bytes());
  serving = true;
  router.open(service);
  // Some supervisors wait for llama-server's words.
  log_info("server is listening on {}", address);
  while (sem_wait(&stop_requested) != 0) {
  }
  listener.stop();
  log_info("stopping");
  return 0;
}

}  // namespace khipu
