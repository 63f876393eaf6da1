#include <malloc.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/served_model.h"
#include "cli/stored_models.h"
#include "memory/cache/disk_folder.h"
#include "server/router.h"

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

server::ShelfOptions shelf_options(ServeOptions options) {
  server::ShelfOptions shelf = options.shelf;
  shelf.list = [folder = options.models_folder] {
    std::vector<std::string> names;
    for (const auto& entry : runnable_models(folder)) names.push_back(entry.first);
    return names;
  };
  const int count = static_cast<int>(shelf.list().size());
  if (shelf.max_loaded == 0) shelf.max_loaded = std::max(count, 1);
  MemoryWishes& memory = options.engine.memory;
  memory.sharers = shelf.max_loaded;
  shelf.buffers = buffer_share((memory.limit > 0 ? memory.limit : available_memory()) / memory.sharers);
  shelf.load = [options](const std::string& name) {
    const std::map<std::string, ModelSource> models = runnable_models(options.models_folder);
    if (!models.contains(name)) fail("it is no longer there");
    ServeOptions own = options;
    own.source = models.at(name);
    own.source.import_type = options.source.import_type;
    own.service.aliases = {name};
    return open_service(std::move(own));
  };
  log_info("no model is named with -m or -hf, so requests choose among the {} that /models lists, up to {} at once",
           count, shelf.max_loaded);
  return shelf;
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

  choose_disk_folder(options.engine);
  std::shared_ptr<server::Service> service;
  std::optional<server::Shelf> shelf;
  if (options.names_model()) {
    if (!options.models_folder.empty()) log_warning("--models-dir has no effect, since a model is named");
    service = open_service(options);
  } else {
    shelf.emplace(shelf_options(options));
  }
  const std::string address = listener.url() + options.prefix;
  listener.set_max_body(
      server::max_body_bytes(service ? service->engine.memory_plan().buffers : shelf->options().buffers));
  serving = true;
  service ? router.open(*service) : router.open(*shelf);
  // Some supervisors wait for llama-server's words.
  log_info("server is listening on {}", address);
  while (sem_wait(&stop_requested) != 0) {
  }
  listener.stop();
  log_info("stopping");
  return 0;
}

}  // namespace khipu
