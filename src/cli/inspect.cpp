#include <algorithm>
#include <map>

#include "base/bytes.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/model_source.h"
#include "engine/context.h"
#include "formats/printable.h"
#include "models/model.h"

namespace khipu {
namespace {

constexpr size_t kNameWidth = 44;

struct Totals {
  uint64_t tensors = 0;
  uint64_t values = 0;
  uint64_t bytes = 0;

  void add(const GgufTensor& tensor) {
    ++tensors;
    values += tensor.values();
    bytes += tensor.bytes.size();
  }

  void print(std::string_view label) const {
    fmt::print("  {:<8} {:>5} tensors {:>14} values {:>11} {:>6.2f} bits per value\n", label, tensors, values,
               format_bytes(bytes), 8.0 * bytes / std::max<uint64_t>(values, 1));
  }
};

void print_metadata(const Metadata& metadata, bool whole_values) {
  fmt::print("\nMetadata ({} keys)\n", metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    fmt::print("  {:<{}} {:<22} {}\n", printable(key), kNameWidth, value.type_text(),
               whole_values ? value.text(SIZE_MAX) : value.text());
  }
}

void print_tensors(const GgufFile& file) {
  fmt::print("\nTensors ({})\n", file.tensors().size());
  if (file.tensors().empty()) return;
  std::map<std::string_view, Totals> by_type;
  Totals all;
  for (const GgufTensor& tensor : file.tensors()) {
    fmt::print("  {:<{}} {:<8} {:<22} {:>11}\n", printable(tensor.name), kNameWidth, tensor.type_name(),
               shape_text(tensor.shape), format_bytes(tensor.bytes.size()));
    by_type[tensor.type_name()].add(tensor);
    all.add(tensor);
  }
  fmt::print("\nTypes\n");
  for (const auto& [type, totals] : by_type) totals.print(type);
  all.print("all");
}

// The rows of the layers that keep every token.
size_t growing_bytes(Network network, const ContextOptions& options) {
  network.memory.state_bytes = 0;
  for (Table& table : network.memory.tables) {
    if (table.retention != Window{}) table.page_bytes = 0;
  }
  return Context::measure(network, options).rows;
}

void print_memory(const GgufFile& file, const ModelOptions& model_options, ContextOptions options) {
  const Model model(file, model_options);
  options.context_length = model.context_length();
  const ContextSize size = Context::measure(model.network(), options);
  fmt::print("\nMemory for {} tokens, in steps of {}\n", options.context_length,
             std::min(options.step_tokens, options.context_length));
  const auto print = [](std::string_view label, uint64_t bytes, std::string_view note) {
    fmt::print("  {:<16} {:>11} {:>15} bytes  {}\n", label, format_bytes(bytes), bytes, note);
  };
  print("weights", model.weight_bytes(), "mapped from the file");
  const std::string types =
      fmt::format("{} and {}", traits(model_options.key_type).name, traits(model_options.value_type).name);
  const size_t growing = growing_bytes(model.network(), options);
  const size_t states = model.network().memory.state_bytes;
  const size_t windows = size.rows - growing - states;
  if (growing > 0) print("keys and values", growing, types + ", taken as tokens arrive");
  if (windows > 0) print("windows", windows, types + ", of the layers that forget old tokens");
  if (states > 0) print("states", states, "of the recurrent layers, at any length");
  print("scratch", size.scratch, "for a full step");
  print("total", model.weight_bytes() + size.rows + size.scratch, "once the context is full");
}

}  // namespace

int inspect_command(Flags& flags) {
  ModelSource source;
  ModelOptions model_options;
  ContextOptions context_options;
  bool whole_values = false;
  flags.add_setter({"PATH", "", "the same as -m PATH"}, [&](const std::string& path) {
    source.path = path;
    if (!flags.given("-hf")) source.repository.clear();
  });
  flags.add({"--full", "", "show long strings and arrays whole"}, whole_values);
  add_model_source_flags(flags, source);
  add_model_flags(flags, model_options);
  flags.add({"-ub,--ubatch-size", "N", "the most tokens in one step", "LLAMA_ARG_UBATCH"}, context_options.step_tokens,
            1);
  flags.parse();
  // A model that does not load is only a warning below, so a mistyped override must fail here.
  Metadata unused;
  apply_overrides(model_options.overrides, unused);

  const GgufFile file(resolve_model(source));
  fmt::print("{}: GGUF version {}, {}{}\n", printable(file.source(), SIZE_MAX), file.version(),
             format_bytes(file.file_bytes()), file.shards() > 1 ? fmt::format(" in {} shards", file.shards()) : "");
  print_metadata(file.metadata(), whole_values);
  print_tensors(file);
  if (file.tensors().empty()) return 0;
  try {
    print_memory(file, model_options, context_options);
  } catch (const Error& error) {
    std::fflush(stdout);
    log_warning("no memory estimate, because the model does not load: {}", printable(error.what(), SIZE_MAX));
  }
  return 0;
}

}  // namespace khipu
