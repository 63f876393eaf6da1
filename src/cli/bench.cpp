#include <array>
#include <map>
#include <set>

#include "base/log.h"
#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/compute_flags.h"
#include "cli/model_flags.h"
#include "cli/model_source.h"
#include "cli/sweep.h"
#include "compute/cpu/limits.h"
#include "compute/cuda/limits.h"
#include "compute/op_needs.h"
#include "engine/context.h"
#include "engine/gpu_placement.h"
#include "models/model.h"

namespace khipu {
namespace {

constexpr int kMaxTokens = 1 << 24;
constexpr int kMaxStreams = 4096;
constexpr size_t kMaxTests = 1 << 16;

struct BenchOptions {
  std::vector<int> prompts = {512};
  std::vector<int> generations = {128};
  std::vector<Workload> pairs;  // of a prompt and a generation
  std::vector<int> depths = {0};
  std::vector<int> streams = {1};
  int repetitions = 5;
  bool warm_up = true;
  bool limits = true;
  BenchReport::Format format = BenchReport::Format::kMarkdown;
};

int parse_count(const std::string& text, int lowest, int highest) {
  const int count = parse_as<int>(text);
  if (count < lowest || count > highest) fail("expected a number from {} to {}, found {}", lowest, highest, text);
  return count;
}

void add_counts(Flags& flags, Flag flag, std::vector<int>& counts, int lowest = 0, int highest = kMaxTokens) {
  flag.shown_default = show_value(counts);
  flags.add_setter(flag, [&counts, lowest, highest, first = true](const std::string& text) mutable {
    if (std::exchange(first, false)) counts.clear();
    for (const std::string& item : expand_ranges(text)) counts.push_back(parse_count(item, lowest, highest));
    if (counts.empty()) fail("expected at least one value");
  });
}

void add_bench_flags(Flags& flags, BenchOptions& options) {
  flags.group("Tests");
  add_counts(flags, {"-p,--n-prompt", "N,...", "time a prompt of N tokens, 0 for no such test"}, options.prompts);
  add_counts(flags, {"-n,--n-gen", "N,...", "time N single tokens, 0 for no such test"}, options.generations);
  flags.add_setter(
      {"-pg", "P,N", "time a prompt and the single tokens after it, as one test"}, [&options](const std::string& text) {
        const std::vector<std::string> items = split_list(text);
        if (items.size() != 2) fail("expected two numbers, as in 512,128, found \"{}\"", text);
        options.pairs.push_back({parse_count(items[0], 0, kMaxTokens), parse_count(items[1], 0, kMaxTokens)});
      });
  add_counts(flags, {"-d,--n-depth", "N,...", "tokens that are read before the clock starts"}, options.depths);
  add_counts(flags, {"--streams", "N,...", "sequences that run together, each on its own random tokens"},
             options.streams, 1, kMaxStreams);
  flags.add({"-r,--repetitions", "N", "times that each test runs"}, options.repetitions, 1);
  flags.add({"--warmup,!--no-warmup", "", "run each test once, briefly, before timing it", "", "on"}, options.warm_up);
  flags.add({"--limits,!--no-limits", "", "measure the machine's read bandwidth and int8 peak", "", "on"},
            options.limits);
  flags.add_setter({"-o,--output", "md|json|jsonl|csv|sql", "how results are printed", "", "md"},
                   [&options](const std::string& name) {
                     using enum BenchReport::Format;
                     options.format = std::array{kMarkdown, kJson, kJsonLines, kCsv,
                                                 kSql}[parse_choice(name, {"md", "json", "jsonl", "csv", "sql"})];
                   });
  flags.footer(
      "-p, -n, -d, --streams, -m, -t, -ub, -ctk and -ctv take several values, and every combination is run.\n"
      "Give a list (1,2), a range (1-4, 0-512+128, 1-64*2), or the flag again.");
}

// llama-bench gives these lists, and its switches a value. They have no effect here, so they multiply no tests.
void add_inert_flags(Flags& flags) {
  const auto add_switch = [&](const Flag& flag, bool usual) {
    flags.add_setter(flag, [flag, usual](const std::string& value) {
      if (parse_as<bool>(value) != usual) log_warning("{} has no effect: {}", split_list(flag.names)[0], flag.help);
    });
  };
  flags.group("Accepted for llama.cpp's command lines, with no effect");
  add_switch({"-mmp,--mmap", "0|1", "weights are always mapped"}, true);
  add_switch({"-dio,--direct-io", "0|1", "weights are always mapped"}, false);
  add_compatibility_flags(flags);
  for (const char* name : {"-mmp", "-dio", "-b", "-fa"}) {
    flags.replace_setter(name, [set = flags.replace_setter(name, nullptr)](const std::string& text) {
      for (const std::string& item : expand_ranges(text)) set(item);
    });
  }
}

std::vector<Workload> workloads(const BenchOptions& options) {
  std::vector<Workload> kinds;
  for (const int prompt : options.prompts) kinds.push_back({.prompt = prompt});
  for (const int generated : options.generations) kinds.push_back({.generated = generated});
  kinds.insert(kinds.end(), options.pairs.begin(), options.pairs.end());
  std::erase_if(kinds, [](const Workload& kind) { return kind.length() == 0; });
  if (kinds.empty()) fail("there is nothing to time: give -p or -n a number above 0");
  std::vector<Workload> all;
  for (const int depth : options.depths) {
    for (const int streams : options.streams) {
      for (const Workload& kind : kinds) all.push_back({kind.prompt, kind.generated, depth, streams});
      if (all.size() > kMaxTests) fail("the lists multiply out to over the limit of {} tests", kMaxTests);
    }
  }
  return all;
}

std::vector<std::string> typed_columns(const Flags& flags) {
  std::vector<std::string> columns;
  for (const auto& [flag, field] : {std::pair{"-ngl", "n_gpu_layers"},
                                    {"-ncmoe", "n_cpu_moe"},
                                    {"-nkvo", "no_kv_offload"},
                                    {"-ub", "n_ubatch"},
                                    {"-ctk", "type_k"},
                                    {"-ctv", "type_v"},
                                    {"--repack", "repack"},
                                    {"--streams", "n_streams"}}) {
    if (flags.given(flag)) columns.emplace_back(field);
  }
  return columns;
}

class Bench {
 public:
  Bench(const BenchOptions& options, BenchReport& report) : options_(options), report_(report) {}

  void run(const ModelSource& source, ModelOptions model_options, ContextOptions context_options) {
    std::vector<Workload> tests = workloads(options_);
    if (model_options.context_length == 0) {
      model_options.context_length = std::ranges::max(tests, {}, &Workload::length).length();
    }
    const Model model(resolve_model(source), model_options);
    context_options.context_length = model.context_length();
    Context context(place_model(model, context_options), context_options);
    if (!model.network().decoder && std::erase_if(tests, [](const Workload& work) { return work.generated > 0; }) > 0) {
      log_warning("this model is an encoder, so only prompts are timed");
    }
    for (const Workload& work : tests) check_fits(context, work);

    const std::optional<Limits> limits = limits_for(context);
    context.finish_repacking();
    for (const Workload& work : tests) {
      report_.add({model, model_options, context, work,
                   run_trial(context, work, options_.repetitions, options_.warm_up), limits});
    }
  }

 private:
  // None where devices share the products.
  std::optional<Limits> limits_for(const Context& context) {
    std::set<int> homes;
    for (const Node& node : context.network().main().nodes) {
      if (!needs_of(node.op).multiplied.empty()) homes.insert(node.home);
    }
    if (!options_.limits || homes.size() != 1) return std::nullopt;
    if (!homes.contains(kCpuHome)) return cuda::measure_limits(context.network().gpus[*homes.begin() - 1]);
    const int threads = context.options().threads;
    if (!limits_.contains(threads)) limits_[threads] = cpu::measure_limits(threads);
    return limits_[threads];
  }

  const BenchOptions& options_;
  BenchReport& report_;
  std::map<int, Limits> limits_;  // by thread count
};

}  // namespace

int bench_command(Flags& flags) {
  BenchOptions options;
  ModelSource source;
  ModelOptions model_options;
  ContextOptions context_options;
  add_bench_flags(flags, options);
  add_model_source_flags(flags, source);
  add_model_flags(flags, model_options);
  flags.add_setter({"-nkvo,--no-kv-offload", "0|1", "keep rows and states on the CPU", "", "0"},
                   [&](const std::string& on) { context_options.gpus.offload_memory = !parse_as<bool>(on); });
  add_compute_flags(flags, context_options);
  add_inert_flags(flags);
  Sweep sweep(flags);
  sweep.add("-m", /*ranges=*/false);
  sweep.add("-sm", /*ranges=*/false);
  for (const char* name : {"-mg", "-ngl", "-ncmoe", "-nkvo", "-ub", "-ctk", "-ctv", "-t"}) sweep.add(name);
  flags.parse();

  BenchReport report(options.format, typed_columns(flags));
  Bench bench(options, report);
  sweep.run([&] { bench.run(source, model_options, context_options); });
  report.finish();
  return 0;
}

}  // namespace khipu
