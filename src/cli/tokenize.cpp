// khipu tokenize: the tokens of a text.
#include <cstdio>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/escapes.h"
#include "cli/model_source.h"
#include "formats/gguf.h"
#include "formats/printable.h"
#include "tokenizer/import.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

// A checkpoint's tokenizer is read where it lies: its weights need not be imported, nor of a known architecture.
Tokenizer load_tokenizer(const ModelSource& source) {
  std::error_code ignored;
  if (!source.repository.empty() || !std::filesystem::exists(source.path / "tokenizer.json", ignored)) {
    return Tokenizer(GgufFile(resolve_model(source)).metadata());
  }
  Metadata metadata(source.path.string());
  import_tokenizer(source.path, std::nullopt, metadata);
  return Tokenizer(metadata);
}

void print_ids(std::span<const Token> tokens) {
  std::string line = "[";
  for (const Token token : tokens) line.append(line.size() > 1 ? ", " : "").append(std::to_string(token));
  fmt::print("{}]\n", line);
}

}  // namespace

int tokenize_command(Flags& flags) {
  ModelSource source;
  std::optional<std::string> prompt;
  std::optional<std::filesystem::path> file;
  bool escapes = true;
  bool from_stdin = false;
  bool ids_only = false;
  bool no_bos = false;
  bool parse_special = true;
  bool show_count = false;
  add_model_source_flags(flags, source);
  flags.group("Text");
  flags.add({"-p,--prompt", "TEXT", "the text to tokenize"}, prompt);
  flags.add({"-e,--escape,!--no-escape", "", R"(read \n, \t and the like in -p)", "", "on"}, escapes);
  flags.add({"-f,--file", "FILE", "a file to tokenize, byte for byte"}, file);
  flags.add({"--stdin", "", "tokenize standard input, byte for byte"}, from_stdin);
  flags.add({"--no-bos", "", "add none of the tokens that the model puts around a text (BOS, EOS, CLS, SEP)"}, no_bos);
  flags.add({"--parse-special,!--no-parse-special", "", "read the spelling of a control token as that token"},
            parse_special);
  flags.group("Output");
  flags.add({"--ids", "", "print a JSON list of ids, in place of a line for each token"}, ids_only);
  flags.add({"--show-count", "", "end with the number of tokens"}, show_count);
  flags.parse();
  if (prompt.has_value() + file.has_value() + from_stdin != 1) fail("give one text: -p TEXT, -f FILE or --stdin");
  if (prompt && escapes) prompt = resolve_escapes(*prompt);

  const Tokenizer tokenizer = load_tokenizer(source);
  const std::string text = prompt ? *prompt : read_file(file.value_or("/dev/stdin"), Tokenizer::kMaxTextBytes);
  const std::vector<Token> tokens = tokenizer.encode(text, {.add_special = !no_bos, .parse_special = parse_special});
  if (ids_only) {
    print_ids(tokens);
  } else {
    for (const Token token : tokens) {
      fmt::print("{:6} -> '{}'\n", token, printable(tokenizer.piece(token, /*special=*/true), SIZE_MAX));
    }
  }
  if (show_count) fmt::print("Total number of tokens: {}\n", tokens.size());
  return 0;
}

}  // namespace khipu
