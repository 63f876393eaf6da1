#include "cli/constraint_flags.h"

#include "cli/text_file.h"

namespace khipu {

void add_constraint_flags(Flags& flags, std::optional<AnswerRule>& rule) {
  const auto choose = [&rule](AnswerRule given) {
    // As in llama.cpp, an empty grammar is none.
    if (!given.is_schema && given.text.empty()) return;
    if (rule && rule->is_schema != given.is_schema) fail("give a grammar or a schema, not both");
    rule = std::move(given);
  };
  flags.group("Constrained output");
  flags.add_setter({"--grammar", "TEXT", "a GBNF grammar that each reply must follow"},
                   [choose](const std::string& text) {
                     choose({"--grammar", text});
                   });
  flags.add_setter({"--grammar-file", "FILE", "the same, from a file"}, [choose](const std::string& path) {
    choose({path, read_text(path)});
  });
  flags.add_setter({"-j,--json-schema", "SCHEMA", "a JSON schema that each reply must fit; {} for any JSON"},
                   [choose](const std::string& text) {
                     choose({"--json-schema", text, /*is_schema=*/true});
                   });
  flags.add_setter({"-jf,--json-schema-file", "FILE", "the same, from a file"}, [choose](const std::string& path) {
    choose({path, read_text(path), /*is_schema=*/true});
  });
}

}  // namespace khipu
