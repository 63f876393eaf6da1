#include "cli/compute_flags.h"

#include <algorithm>

#include "base/log.h"
#include "base/thread_pool.h"
#include "cli/gpu_flags.h"
#include "engine/context.h"

namespace khipu {
namespace {

// Says whether khipu already does what a flag's value asks for. It throws if the value makes no sense.
using Honoured = bool (*)(const std::string& value);

bool always(const std::string& /*value*/) { return true; }
bool never(const std::string& /*value*/) { return false; }
bool if_on(const std::string& value) { return parse_as<bool>(value); }
bool if_off(const std::string& value) { return !parse_as<bool>(value); }
bool unless_off(const std::string& value) { return value == "auto" || if_on(value); }
bool if_none(const std::string& value) { return value == "none"; }
bool if_mapped(const std::string& value) { return value == "auto" || value == "mmap"; }

bool any_number(const std::string& value) {
  parse_as<int>(value);
  return true;
}

struct InertFlag {
  Flag flag;  // its help says what khipu does, and is also the warning
  Honoured honoured;
};

std::vector<InertFlag> inert_flags() {
  const std::string mapped = "weights are always mapped, and never locked";
  const std::string paged = "memory is taken as tokens arrive";
  const std::string no_slots = "sequences share one memory, and there are no slots";
  const std::string no_drafts = "this command writes no reply";
  const std::string reused = "what has been read is always reused, which never changes a reply";
  return {
      {{"-b,--batch-size", "N", "input of any length is taken, and -ub cuts it into steps"}, any_number},
      {{"-tb,--threads-batch", "N", "-t sets the threads for prompts too"}, never},
      {{"--numa", "MODE", "threads are placed by the system"}, never},
      {{"-fa,--flash-attn", "on|off|auto", "attention is always computed in tiles", "", "", "on"}, unless_off},
      {{"--mmap,!--no-mmap", "", mapped, "LLAMA_ARG_MMAP"}, if_on},
      {{"--mlock", "", mapped, "LLAMA_ARG_MLOCK"}, if_off},
      {{"-dio,--direct-io,!-ndio,!--no-direct-io", "", mapped}, if_off},
      {{"-lm,--load-mode", "MODE", mapped}, if_mapped},
      {{"--warmup,!--no-warmup", "", "there is no warm-up run"}, if_off},
      {{"-fit,--fit", "on|off", paged, "", "", "on"}, always},
      {{"-fitc,--fit-ctx", "N", paged}, any_number},
      {{"--swa-full", "", paged}, always},
      {{"--context-shift,!--no-context-shift", "", "text is never dropped to make room"}, if_off},
      {{"--keep", "N", "the system message is never dropped"}, any_number},
      {{"-np,--parallel", "N", no_slots}, any_number},
      {{"-kvu,--kv-unified,!-no-kvu,!--no-kv-unified", "", no_slots}, always},
      {{"-cb,--cont-batching,!-nocb,!--no-cont-batching", "", no_slots}, always},
      {{"--cache-prompt,!--no-cache-prompt", "", reused}, always},
      {{"--cache-reuse", "N", reused}, any_number},
      {{"-cram,--cache-ram", "MIB", reused}, any_number},
      {{"-ctxcp,--ctx-checkpoints,--swa-checkpoints", "N", reused}, any_number},
      {{"-cms,--checkpoint-min-step,-cpent,--checkpoint-every-n-tokens", "N", reused}, any_number},
      {{"-sps,--slot-prompt-similarity", "N", no_slots}, always},
      {{"-a,--alias", "NAME", "no API names the model"}, always},
      {{"-md,--model-draft", "FILE", no_drafts}, never},
      {{"--spec-type", "TYPE", no_drafts}, if_none},
      {{"--spec-draft-n-max", "N", no_drafts}, any_number},
      {{"-mm,--mmproj", "FILE", "only text is read"}, never},
      {{"--no-mmproj", "", "only text is read"}, always},
      {{"--prio", "N", "threads keep the process's priority"},
       [](const std::string& level) { return parse_as<int>(level) == 0; }},
      {{"--poll", "N", "threads spin briefly between jobs, and then sleep"}, any_number},
      {{"--reasoning-format", "FORMAT", "reasoning is printed as the model writes it"}, if_none},
      {{"--reasoning-budget", "N", "reasoning is never cut short; -rea off asks the template for none"},
       [](const std::string& budget) { return parse_as<int>(budget) < 0; }},
      {{"--jinja,!--no-jinja", "", "chat templates are always run as Jinja", "LLAMA_ARG_JINJA"}, if_on},
  };
}

}  // namespace

void add_compute_flags(Flags& flags, ContextOptions& options) {
  flags.group("Compute");
  flags.add_setter(
      {"-t,--threads", "N", "threads", "LLAMA_ARG_THREADS", "the physical cores that affinity and CPU quotas allow"},
      [&options](const std::string& text) {
        options.threads = std::max(parse_as<int>(text), 0);  // -1 is llama.cpp's "auto"
        if (options.threads > ThreadPool::kMaxThreads) {
          fail("expected at most {}, found {}", ThreadPool::kMaxThreads, text);
        }
      });
  flags.add({"-ub,--ubatch-size", "N", "the most tokens in one step", "LLAMA_ARG_UBATCH"}, options.step_tokens, 1);
  flags.add({"--repack,!-nr,!--no-repack", "", "copy weights into a faster layout when memory allows",
             "LLAMA_ARG_REPACK", "on"},
            options.repack);
  add_gpu_flags(flags, options.gpus);
}

void add_memory_flag(Flags& flags, size_t& limit) {
  flags.add_setter({"--memory", "SIZE", "one limit for all but mapped weights, such as 6G or 512M", "KHIPU_MEMORY",
                    "half of what is free beside the model, or more if one full context needs it"},
                   [&limit](const std::string& text) { limit = parse_size(text); });
}

void add_compatibility_flags(Flags& flags, bool always_notice) {
  flags.group("Accepted for llama.cpp's command lines, with no effect");
  for (const InertFlag& inert : inert_flags()) {
    const std::vector<std::string> names = split_list(inert.flag.names);
    const auto is_taken = [&](std::string_view name) { return flags.knows(name.substr(name.find('-'))); };
    if (std::ranges::any_of(names, is_taken)) continue;
    flags.add_setter(inert.flag, [inert, names, always_notice](const std::string& value) {
      const bool honoured = inert.honoured(value);
      if (honoured && !always_notice) return;
      const std::string& name = value == "false" && names.back().starts_with('!') ? names.back() : names.front();
      log_line(honoured ? LogLevel::kInfo : LogLevel::kWarning,
               fmt::format("{} has no effect: {}", name.substr(name.find('-')), inert.flag.help));
    });
  }
}

}  // namespace khipu
