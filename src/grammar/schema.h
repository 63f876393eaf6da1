// JSON Schema. docs/constraints.md lists the keywords that are enforced.
#pragma once

#include <span>

#include "grammar/grammar.h"

namespace khipu::grammar {

struct CompiledSchema {
  Grammar grammar;
  // Without any, each text of the grammar is valid. The reverse does not hold: properties keep their order, for one.
  std::vector<std::string> warnings;
};

// An Error names the place in the schema.
CompiledSchema compile_schema(std::string_view json_text);

// Both log the first few warnings, each after `name`.
void log_schema_warnings(std::span<const std::string> warnings, std::string_view name);
Grammar warn_of_gaps(CompiledSchema schema, std::string_view name);

}  // namespace khipu::grammar
