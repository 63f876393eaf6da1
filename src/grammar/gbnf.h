// GBNF, llama.cpp's notation for grammars.
#pragma once

#include <functional>
#include <optional>

#include "base/token.h"
#include "grammar/grammar.h"

namespace khipu::grammar {

// The token with a spelling such as "<think>".
using TokenFinder = std::function<std::optional<Token>(std::string_view spelling)>;

// The texts of the rule `root`. An Error gives the line and column, or the rule.
Grammar parse_gbnf(std::string_view text, const TokenFinder& find_token = {});

}  // namespace khipu::grammar
