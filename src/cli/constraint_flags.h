// The flags that keep replies inside a grammar or a JSON schema.
#pragma once

#include "cli/flags.h"
#include "engine/reply_grammar.h"

namespace khipu {

// They set `rule`, which must outlive the parsing.
void add_constraint_flags(Flags& flags, std::optional<AnswerRule>& rule);

}  // namespace khipu
