#include "cli/serve_flags.h"

#include "cli/compute_flags.h"
#include "cli/constraint_flags.h"
#include "cli/diffusion_flags.h"
#include "cli/escapes.h"
#include "cli/model_flags.h"
#include "cli/text_file.h"
#include "memory/cache/disk_folder.h"

namespace khipu {
namespace {

std::filesystem::path existing_folder(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) fail("{} is not a folder", path);
  return path;
}

void add_list(Flags& flags, const Flag& flag, std::vector<std::string>& target) {
  flags.add_setter(flag, [&target](const std::string& text) {
    for (std::string& item : split_list(text)) {
      if (!item.empty()) target.push_back(std::move(item));
    }
  });
}

void add_key_flags(Flags& flags, std::vector<std::string>& keys) {
  // A key that turned out empty must not leave the server open.
  const auto add = [&keys](const std::vector<std::string>& given) {
    const size_t before = keys.size();
    std::ranges::copy_if(given, std::back_inserter(keys), [](const std::string& key) { return !key.empty(); });
    if (keys.size() == before) fail("there is no key in it");
  };
  flags.add_setter(
      {"--api-key", "KEY,...", "keys that clients must send. Each has a cache of its own", "LLAMA_API_KEY"},
      [add](const std::string& text) { add(split_list(text)); });
  flags.add_setter({"--api-key-file", "FILE", "the same, one on each line", "LLAMA_ARG_API_KEY_FILE"},
                   [add](const std::string& path) {
                     std::vector<std::string> lines = split_list(read_text(path), '\n');
                     std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
                     add(lines);
                   });
}

void add_http_flags(Flags& flags, ServeOptions& options) {
  server::GuardOptions& guard = options.guard;
  flags.group("HTTP");
  flags.add({"--host", "HOST", "the address to listen on", "LLAMA_ARG_HOST"}, options.listener.host);
  flags.add({"--port", "N", "the port; 0 takes any that is free", "LLAMA_ARG_PORT"}, options.listener.port, 0, 65535);
  flags.add({"--api-prefix", "/PATH", "what every route's path starts with", "LLAMA_ARG_API_PREFIX"}, options.prefix);
  add_key_flags(flags, guard.keys);
  add_list(flags,
           {"--cors-origins", "ORIGIN,...", "the web pages that may call the server; also * or localhost",
            "LLAMA_ARG_CORS_ORIGINS", "all if there is a key, else none"},
           guard.origins);
  flags.add({"--cors-methods", "LIST", "the methods that they may use", "LLAMA_ARG_CORS_METHODS"}, guard.methods);
  flags.add({"--cors-headers", "LIST", "the headers that they may send", "LLAMA_ARG_CORS_HEADERS"}, guard.headers);
  flags.add({"--cors-credentials,!--no-cors-credentials", "", "let them send credentials", "LLAMA_ARG_CORS_CREDENTIALS",
             "on"},
            guard.credentials);
  add_list(flags,
           {"--allow-host", "NAME,...", "public names by which a server without a key may be reached; also *",
            "KHIPU_ALLOW_HOST"},
           guard.hosts);
  const auto add_seconds = [&](Flag flag, std::chrono::seconds& target) {
    flag.shown_default = show_value(target.count());
    flags.add_setter(flag, [&target](const std::string& text) {
      const int seconds = parse_as<int>(text);
      target = seconds > 0 ? std::chrono::seconds(seconds) : std::chrono::days(365);
    });
  };
  add_seconds({"-to,--timeout", "SECONDS", "for a client to send a request, or to take a piece of an answer",
               "LLAMA_ARG_TIMEOUT"},
              options.listener.timeout);
  add_seconds(
      {"--sse-ping-interval", "SECONDS", "the longest silence in a stream; -1 for any", "LLAMA_ARG_SSE_PING_INTERVAL"},
      options.listener.quiet);
}

void add_cache_flags(Flags& flags, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  flags.group("Memory and cache");
  add_memory_flag(flags, engine.memory.limit);
  engine.disk_bytes = DiskLimits().bytes;
  flags.add_setter({"--cache-disk", "SIZE", "the most that the disk cache may hold; 0 turns it off", "KHIPU_CACHE_DISK",
                    format_bytes(engine.disk_bytes)},
                   [&engine](const std::string& text) { engine.disk_bytes = parse_size(text); });
  flags.add_setter({"-np,--parallel", "N", "the most requests that run at once. It reserves nothing",
                    "LLAMA_ARG_N_PARALLEL", show_value(engine.max_running)},
                   [&engine](const std::string& text) {
                     const int count = parse_as<int>(text);
                     if (count > Engine::kMaxRunning) fail("expected at most {}, found {}", Engine::kMaxRunning, text);
                     engine.max_running = count > 0 ? count : EngineOptions().max_running;
                   });
  flags.add({"--cache-prompt,!--no-cache-prompt", "", "reuse what has been read, which never changes a reply",
             "LLAMA_ARG_CACHE_PROMPT", "on"},
            options.service.reply.reuse);
  flags.add({"--context-shift,!--no-context-shift", "", "drop a chat's oldest turns when it outgrows the context",
             "LLAMA_ARG_CONTEXT_SHIFT"},
            options.service.trim_chats);
  flags.add_setter({"--slot-save-path", "FOLDER", "where /slots/ID?action=save writes"},
                   [&options](const std::string& path) { options.service.slot_folder = existing_folder(path); });
}

void add_shelf_flags(Flags& flags, ServeOptions& options) {
  flags.group("Several models, when none is named");
  flags.add_setter({"--models-dir", "FOLDER", "models beside those that are downloaded", "LLAMA_ARG_MODELS_DIR"},
                   [&options](const std::string& path) { options.models_folder = existing_folder(path); });
  flags.add({"--models-max", "N", "the most that are loaded at once, which share --memory; 0 for all",
             "LLAMA_ARG_MODELS_MAX"},
            options.shelf.max_loaded, 0, 1024);
  flags.add({"--models-autoload,!--no-models-autoload", "", "load the model that a request names",
             "LLAMA_ARG_MODELS_AUTOLOAD", "on"},
            options.shelf.autoload);
}

void add_route_flags(Flags& flags, ServeOptions& options) {
  server::ServiceOptions& service = options.service;
  EngineOptions& engine = options.engine;
  flags.group("Routes");
  add_list(flags, {"-a,--alias", "NAME,...", "what the model is called in answers", "LLAMA_ARG_ALIAS"},
           service.aliases);
  add_list(flags, {"--tags", "TAG,...", "shown beside it in /v1/models", "LLAMA_ARG_TAGS"}, service.tags);
  flags.add({"--ui,--webui,!--no-ui,!--no-webui", "", "serve the web page at /", "LLAMA_ARG_UI", "on"}, service.page);
  flags.add({"--metrics", "", "serve /metrics", "LLAMA_ARG_ENDPOINT_METRICS"}, service.metrics);
  flags.add({"--slots,!--no-slots", "", "serve /slots", "LLAMA_ARG_ENDPOINT_SLOTS", "on"}, service.slots);
  flags.add({"--embedding,--embeddings", "", "serve embeddings", "LLAMA_ARG_EMBEDDINGS", "on for an encoder"},
            engine.embeds);
  flags.add_setter({"--rerank,--reranking", "", "serve reranking", "LLAMA_ARG_RERANKING"},
                   [&engine](const std::string& on) {
                     if (!parse_as<bool>(on)) return;
                     engine.embeds = true;
                     engine.pooling = Pooling::kRank;
                   });
  add_pooling_flag(flags, engine.pooling);
  flags.add({"--embd-normalize", "N", "-1: vectors as the model gives them; 0: to 16-bit integers; else by the N-norm"},
            service.embedding_norm, -1);
  flags.add(
      {"-b,--batch-size", "N", "the most tokens around the cursor in /infill. Steps are set by -ub", "LLAMA_ARG_BATCH"},
      service.infill_tokens, 1);
  flags.add({"--spm-infill", "", "in /infill, put the suffix before the prefix"}, service.infill_suffix_first);
}

void add_reply_flags(Flags& flags, ServeOptions& options) {
  server::ServiceOptions& service = options.service;
  flags.group("Replies, where a request does not say");
  flags.add({"-n,--predict,--n-predict", "N", "the most tokens in a reply; -1 for no limit", "LLAMA_ARG_N_PREDICT"},
            service.reply.max_tokens, -2);
  flags.add_setter(
      {"-r,--reverse-prompt", "TEXT", "end a reply before this text. May be repeated"},
      [&service](const std::string& text) { service.reply.stop_strings.push_back(resolve_escapes(text)); });
  flags.add_setter(
      {"--reasoning-format", "auto|none", "none leaves reasoning in the content", "LLAMA_ARG_THINK", "auto"},
      [&service](const std::string& name) {
        service.parse_reasoning = parse_choice(name, {"none", "auto", "deepseek", "deepseek-legacy"}) > 0;
      });
  flags.add({"--reasoning-budget", "N", "the most tokens of reasoning; -1 for no limit", "LLAMA_ARG_THINK_BUDGET"},
            service.reply.reasoning_tokens, -1);
  flags.add_setter(
      {"--reasoning-effort", "LEVEL", "sets the template's reasoning_effort", "LLAMA_ARG_REASONING_EFFORT"},
      [&options](const std::string& level) {
        using jinja::Value;
        if (level == "default") return;
        set_entry(options.chat_template.variables, Value::string("reasoning_effort"), Value::string(level));
      });
  flags.add({"--prefill-assistant,!--no-prefill-assistant", "", "continue a last message of the assistant's",
             "LLAMA_ARG_PREFILL_ASSISTANT", "on"},
            service.continue_assistant);
}

void add_presets(Flags& flags, ServeOptions& options) {
  struct Preset {
    const char* names;
    const char* repository;
    int port;
  };
  flags.group("llama-server's presets");
  for (const Preset& preset : {Preset{"--fim-qwen-1.5b-default", "Qwen2.5-Coder-1.5B-Q8_0-GGUF", 8012},
                               {"--fim-qwen-3b-default", "Qwen2.5-Coder-3B-Q8_0-GGUF", 8012},
                               {"--fim-qwen-7b-default,--fim-qwen-7b-spec", "Qwen2.5-Coder-7B-Q8_0-GGUF", 8012},
                               {"--fim-qwen-14b-spec", "Qwen2.5-Coder-14B-Q8_0-GGUF", 8012},
                               {"--fim-qwen-30b-default", "Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF", 8012},
                               {"--gpt-oss-20b-default", "gpt-oss-20b-GGUF", 8013},
                               {"--gpt-oss-120b-default", "gpt-oss-120b-GGUF", 8013},
                               {"--embd-gemma-default", "embeddinggemma-300M-qat-q4_0-GGUF", 8011}}) {
    flags.add_setter({preset.names, "", fmt::format("-hf ggml-org/{} --port {}", preset.repository, preset.port)},
                     [&flags, &options, preset](const std::string& /*on*/) {
                       if (!flags.given("-m") && !flags.given("-hf")) {
                         options.source.repository = fmt::format("ggml-org/{}", preset.repository);
                       }
                       if (!flags.given("--port")) options.listener.port = preset.port;
                       if (!flags.given("-b")) options.service.infill_tokens = 1024;
                     });
  }
}

}  // namespace

void parse_serve_flags(Flags& flags, ServeOptions& options) {
  add_model_source_flags(flags, options.source);
  add_shelf_flags(flags, options);
  add_http_flags(flags, options);
  add_cache_flags(flags, options);
  add_route_flags(flags, options);
  add_reply_flags(flags, options);
  options.sampling.add_to(flags);
  add_constraint_flags(flags, options.service.rule);
  add_template_flags(flags, options.chat_template);
  add_model_flags(flags, options.engine.model);
  bool idle_adapters = false;
  flags.add({"--lora-init-without-apply", "", "start them at scale 0, for requests to choose from"}, idle_adapters);
  options.drafts.add_to(flags, options.engine.drafts);
  add_diffusion_flags(flags, options.service.reply.denoising);
  add_compute_flags(flags, options.engine.context);
  add_presets(flags, options);
  add_server_compatibility_flags(flags);
  add_compatibility_flags(flags, /*always_notice=*/true);
  flags.parse();
  if (idle_adapters) {
    for (AdapterFile& adapter : options.engine.model.adapters) adapter.scale = 0;
  }
  while (options.prefix.ends_with('/')) options.prefix.pop_back();
  if (!options.prefix.empty() && !options.prefix.starts_with('/')) options.prefix.insert(0, "/");
  if (options.listener.host.ends_with(".sock")) fail("--host: Unix sockets are not supported: give an address");
}

}  // namespace khipu
