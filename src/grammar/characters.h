// Sets of Unicode characters, and the UTF-8 that spells them.
#pragma once

#include <vector>

#include "grammar/grammar.h"

namespace khipu::grammar {

struct CharacterRange {
  char32_t first = 0;
  char32_t last = 0;
};

// In any order, and they may overlap.
using Characters = std::vector<CharacterRange>;

inline constexpr char32_t kLastCharacter = 0x10ffff;

Characters all_but(Characters excluded);
Characters without(const Characters& characters, const Characters& excluded);

// Any one of them. Surrogates are no characters, so the text is always valid UTF-8.
Id one_of(Builder& builder, const Characters& characters);

}  // namespace khipu::grammar
