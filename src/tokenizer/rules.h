// What each value of `tokenizer.ggml.pre` means. A GGUF file stores only the name, so the steps have to be known.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/steps.h"

namespace khipu {

struct Rule {
  enum Flag : unsigned {
    kWholeWords = 1,     // a word that is in the vocabulary skips merging
    kWholeNewlines = 2,  // so does a run of newlines
    kAddsBos = 4,        // unless the file says otherwise
    kForcesBos = 8,      // whatever the file says
  };

  std::string_view names;  // separated by spaces; an import writes the first
  Steps steps;
  unsigned flags = 0;
};

std::span<const Rule> all_rules();
// Null for an unknown name.
const Rule* find_rule(std::string_view name);

// The split that a ByteLevel pre-tokenizer makes on its own.
Step split_as_gpt2();

// Some published patterns take quadratic time, or unbounded stack, on a long run of spaces, digits or letters. For
// those this is a step that cuts at the same places without either; for any other it is `step`.
Step linear_form(const Step& step);

}  // namespace khipu
