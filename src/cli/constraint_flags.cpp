#include "cli/constraint_flags.h"

#include "cli/text_file.h"
#include "grammar/gbnf.h"
#include "grammar/schema.h"
#include "tokenizer/tokenizer.h"

namespace khipu {

void ConstraintFlags::choose(Source source) {
  if (source_ && source_->is_schema != source.is_schema) fail("give a grammar or a schema, not both");
  source_ = std::move(source);
}

void ConstraintFlags::add_to(Flags& flags) {
  flags.group("Constrained output");
  flags.add_setter({"--grammar", "TEXT", "a GBNF grammar that each reply must follow"},
                   [this](const std::string& text) {
                     choose({"--grammar", text});
                   });
  flags.add_setter({"--grammar-file", "FILE", "the same, from a file"}, [this](const std::string& path) {
    choose({path, read_text(path)});
  });
  flags.add_setter({"-j,--json-schema", "SCHEMA", "a JSON schema that each reply must fit; {} for any JSON"},
                   [this](const std::string& text) {
                     choose({"--json-schema", text, /*is_schema=*/true});
                   });
  flags.add_setter({"-jf,--json-schema-file", "FILE", "the same, from a file"}, [this](const std::string& path) {
    choose({path, read_text(path), /*is_schema=*/true});
  });
}

std::optional<grammar::Constraint> ConstraintFlags::compile(const Tokenizer& tokenizer) const try {
  // As in llama.cpp, an empty grammar is none.
  if (!source_ || (!source_->is_schema && source_->text.empty())) return std::nullopt;
  const auto find_token = [&](std::string_view spelling) { return tokenizer.find(spelling); };
  return grammar::Constraint(source_->is_schema ? warn_of_gaps(grammar::compile_schema(source_->text), source_->name)
                                                : grammar::parse_gbnf(source_->text, find_token),
                             tokenizer);
} catch (const Error& error) {
  fail("{}: {}", source_->name, error.what());
}

}  // namespace khipu
