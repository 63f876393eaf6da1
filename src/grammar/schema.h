// JSON Schema. docs/constraints.md lists the keywords that are enforced.
#pragma once

#include "grammar/argument_notation.h"

namespace khipu::grammar {

struct CompiledSchema {
  Grammar grammar;
  // Without any, each text of the grammar is valid. The reverse does not hold: properties keep their order, for one.
  std::vector<std::string> warnings;
};

// An Error names the place in the schema.
CompiledSchema compile_schema(std::string_view json_text);

// For a tool's parameters. No schema is an Error: where one is faulty, any value is allowed, with a warning.
CompiledSchema compile_arguments(std::string_view json_text, const ArgumentStyle& style);

}  // namespace khipu::grammar
