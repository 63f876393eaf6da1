// Which tokens end a reply. Files name at most a few, so the rest are known by their spelling, as in llama.cpp.
#pragma once

#include <vector>

#include "tokenizer/vocabulary.h"

namespace khipu {

// In ascending order. Converters have often left such markers as ordinary tokens; they become control tokens here.
std::vector<Token> settle_end_tokens(const Metadata& metadata, Token eos, Vocabulary& vocabulary);

}  // namespace khipu
