#include <algorithm>
#include <array>
#include <cstdio>
#include <new>

#include "base/log_sink.h"
#include "cli/commands.h"
#include "cli/output_path.h"
#include "formats/printable.h"

namespace khipu {
namespace {

constexpr size_t kLongestError = 8192;

struct Command {
  std::string name;
  std::string summary;
  int (*run)(Flags& flags);
};

std::vector<Command> commands() {
#define KHIPU_LIST_COMMAND(name, summary) {#name, summary, name##_command},
  return {KHIPU_COMMANDS(KHIPU_LIST_COMMAND)};
}

void print_overview(std::FILE* stream) {
  fmt::print(stream, "khipu runs language models from GGUF files and Hugging Face checkpoints.\n\n");
  fmt::print(stream, "Usage: khipu COMMAND [OPTIONS]\n\nCommands:\n");
  for (const Command& command : commands()) fmt::print(stream, "  {:<12}{}\n", command.name, command.summary);
  fmt::print(stream,
             "\n`khipu COMMAND --help` lists a command's options, and `khipu --version` prints the version.\n"
             "To start: khipu run -hf HuggingFaceTB/SmolLM2-135M-Instruct\n");
}

[[noreturn]] void print_version() {
  fmt::print("khipu {}\n", KHIPU_VERSION);
  throw HelpShown();
}

// A copy of the log, which still goes to stderr.
void log_to_file(const std::string& path) {
  check_result_path(path);
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) fail("cannot write {}: {}", path, errno_text());
  set_log_sink([kept = std::shared_ptr<std::FILE>(file, std::fclose)](LogLevel level, const std::string& text) {
    for (std::FILE* stream : {stderr, kept.get()}) print_log_line(stream, level, text);
  });
}

void add_general_flags(Flags& flags) {
  flags.add_setter({"--version", "", "print the version"}, [](const std::string&) { print_version(); });
  flags.add_setter({"-v,--verbose,--log-verbose", "", "log details"}, [](const std::string& on) {
    set_log_level(parse_as<bool>(on) ? LogLevel::kDebug : LogLevel::kInfo);
  });
  flags.add_setter(
      {"-lv,--verbosity,--log-verbosity", "N", "log errors (1), warnings (2), notes (3) or details (4)",
       "LLAMA_ARG_LOG_VERBOSITY", "3"},
      [](const std::string& text) {
        using enum LogLevel;
        set_log_level(std::array{kError, kWarning, kInfo, kDebug}[std::clamp(parse_as<int>(text), 1, 4) - 1]);
      });
  flags.add_setter({"--log-file", "FILE", "also write the log to this file", "LLAMA_ARG_LOG_FILE"}, log_to_file);
  flags.add_setter({"--log-disable", "", "log only errors"}, [](const std::string& on) {
    set_log_level(parse_as<bool>(on) ? LogLevel::kError : LogLevel::kInfo);
  });
}

int start_command(const std::string& name, std::span<const char* const> arguments) {
  const std::vector<Command> known = commands();
  const auto command = std::ranges::find(known, name, &Command::name);
  if (command == known.end()) {
    if (name.starts_with('-')) fail("a command must come before {0}, as in `khipu run {0} ...`", name);
    fail("unknown command \"{}\": see `khipu --help`", name);
  }
  Flags flags("khipu " + name, command->summary, arguments);
  add_general_flags(flags);
  return command->run(flags);
}

int dispatch(std::string_view program, std::span<const char* const> arguments) try {
  if (std::filesystem::path(program).filename() == "llama-server") return start_command("serve", arguments);
  if (arguments.empty()) {
    print_overview(stderr);
    return 1;
  }
  const std::string first = arguments[0];
  if (first == "--version") print_version();
  if (first != "-h" && first != "--help" && first != "help") return start_command(first, arguments.subspan(1));
  if (arguments.size() > 1) return start_command(arguments[1], std::array{"--help"});
  print_overview(stdout);
  return 0;
} catch (const HelpShown&) {
  return 0;
}

}  // namespace
}  // namespace khipu

int main(int argc, char** argv) {
  using namespace khipu;
  try {
    const int status =
        dispatch(argc > 0 ? argv[0] : "", std::span<const char* const>(argv, argc).subspan(std::min(argc, 1)));
    if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", errno_text());
    if (std::ferror(stdout) != 0) fail("cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    log_line(LogLevel::kError, "out of memory");
  } catch (const std::exception& error) {
    // Messages quote names from files and servers, which must not break the line or steer the terminal.
    log_line(LogLevel::kError, printable(error.what(), kLongestError));
  }
  return 1;
}
