#include "models/quantize.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/bytes.h"
#include "base/log.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/model_source.h"
#include "formats/blocks.h"
#include "formats/printable.h"
#include "models/import.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

struct Request {
  ModelSource source{.import_type = "F16"};
  fs::path output;
  QuantizeOptions options;
  int threads = 0;
  bool dry_run = false;
};

void add_type_flag(Flags& flags, Flag flag, std::optional<TensorType>& target) {
  flag.shown_default = "as TYPE's mix says";
  flags.add_setter(flag, [&target](const std::string& name) {
    target = parse_tensor_type(name);
    if (target && can_quantize(*target)) return;
    std::string choices;
    for (const TypeTraits& known : kTensorTypes) {
      if (can_quantize(known.type)) choices.append(choices.empty() ? "" : ", ").append(known.name);
    }
    fail("expected one of {}, found \"{}\"", choices, name);
  });
}

// [OUT] TYPE [THREADS]
void read_words(std::span<const std::string> words, Request& request) {
  if (words.empty() || words.size() > 3) fail("expected IN [OUT] TYPE [THREADS]: see `khipu quantize --help`");
  // TYPE may be a number too, so of two words the first is OUT if it looks like a path.
  const bool has_threads =
      words.size() == 3 || (words.size() == 2 && words[0].find_first_of("./") == std::string::npos &&
                            words[1].find_first_not_of("-0123456789") == std::string::npos);
  if (has_threads) {
    request.threads = parse_as<int>(words.back());
    if (request.threads > ThreadPool::kMaxThreads) {
      fail("expected at most {} threads, found {}", ThreadPool::kMaxThreads, request.threads);
    }
    words = words.first(words.size() - 1);
  }
  if (words.back().ends_with(".gguf")) fail("TYPE is missing after {}: one of {}", words.back(), file_type_choices());
  request.options.mix.file_type = parse_file_type(words.back());
  const fs::path& input = request.source.path;
  const fs::path folder = request.source.repository.empty() && !is_checkpoint(input) ? input.parent_path() : "";
  request.output = words.size() == 2
                       ? fs::path(words[0])
                       : folder / fmt::format("ggml-model-{}.gguf", file_type_name(request.options.mix.file_type));
}

Request read_request(Flags& flags) {
  Request request;
  std::vector<std::string> words;
  MixOptions& mix = request.options.mix;
  flags.add({"WORDS", "", "IN [OUT] TYPE [THREADS], where -m or -hf can take the place of IN"}, words);
  flags.add({"--allow-requantize", "", "also convert tensors that are quantised already, which loses more quality"},
            request.options.allow_requantize);
  flags.add({"--pure", "", "give every matrix the same type, rather than more bits to the sensitive ones"}, mix.pure);
  add_type_flag(flags, {"--output-tensor-type", "TYPE", "the type of the output matrix"}, mix.output_type);
  add_type_flag(flags, {"--token-embedding-type", "TYPE", "the type of the token embeddings"},
                mix.token_embedding_type);
  flags.add({"--dry-run", "", "print each tensor's new type and the file's size, and write nothing"}, request.dry_run);
  add_model_source_flags(flags, request.source);
  flags.footer(
      fmt::format("TYPE is one of {}.\nOUT defaults to ggml-model-TYPE.gguf, beside a GGUF file or else here.\n"
                  "Example: khipu quantize model-f16.gguf model-q4_k_m.gguf Q4_K_M",
                  file_type_choices()));
  flags.parse();

  const bool names_input = !flags.given("-m") && !flags.given("-hf") && !words.empty();
  if (names_input) {
    request.source.path = words.front();
    request.source.repository.clear();
  }
  read_words(std::span(words).subspan(names_input ? 1 : 0), request);
  return request;
}

void refuse_to_overwrite(const GgufFile& input, const fs::path& output) {
  const auto check = [&](const std::string& shard) {
    if (std::error_code ignored; fs::equivalent(shard, output, ignored)) {
      fail("the output {} would replace the input. Give it another name", output.string());
    }
  };
  check(input.source());
  for (const GgufTensor& tensor : input.tensors()) check(tensor.source);
}

void print_plan(const GgufFile& input, const Quantization& plan) {
  for (size_t index = 0; index < plan.types.size(); ++index) {
    const GgufTensor& tensor = input.tensors()[index];
    const std::string_view type =
        plan.types[index] == tensor.type ? tensor.type_name() : traits(plan.types[index]).name;
    fmt::print("{:<36} {:<20} {:>7} -> {}\n", printable(tensor.name), shape_text(tensor.shape), tensor.type_name(),
               type);
  }
  fmt::print("{} bytes -> {} bytes\n", input.file_bytes(), plan.writer.file_bytes());
}

volatile std::sig_atomic_t interrupted = 0;

void write_file(const Request& request, const GgufWriter& writer) {
  // Stopping by an exception removes the unfinished file, which can be many gigabytes.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int /*signal*/) { interrupted = 1; });
  const bool shows_progress = isatty(STDERR_FILENO) != 0 && logs(LogLevel::kInfo);
  ThreadPool pool(request.threads > 0 ? request.threads : default_thread_count());
  writer.write(request.output, pool, [&](uint64_t written, uint64_t total) {
    if (interrupted != 0) fail("interrupted, so {} was not written", request.output.string());
    // The cursor stays at the start of the line, for whichever message comes next.
    if (shows_progress) fmt::print(stderr, "{:3}% of {}\r", 100 * written / total, format_bytes(total));
  });
}

}  // namespace

int quantize_command(Flags& flags) {
  const Request request = read_request(flags);
  const GgufFile input(resolve_model(request.source));
  const Quantization plan = plan_quantization(input, request.options);
  if (request.dry_run) {
    print_plan(input, plan);
    return 0;
  }
  refuse_to_overwrite(input, request.output);
  write_file(request, plan.writer);
  log_info("wrote {} as {}: {}, from {}", request.output.string(), file_type_name(request.options.mix.file_type),
           format_bytes(plan.writer.file_bytes()), format_bytes(input.file_bytes()));
  return 0;
}

}  // namespace khipu
