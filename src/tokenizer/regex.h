// Patterns as tokenizer.json writes them, in Oniguruma's dialect, run by PCRE2.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace khipu {

// The same pattern in PCRE2's dialect. Spellings of one character ("\n", a newline, "\u000A") come out alike, so the
// result also serves to compare patterns. Throws for syntax that the two engines would read differently.
std::string translate_pattern(std::string_view pattern);

// A pattern that matches exactly this text.
std::string literal_pattern(std::string_view text);

class Regex {
 public:
  // What one thread needs in order to search.
  class Scratch {
   public:
    Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

   private:
    friend class Regex;
    void* match_data_;
    void* context_;
  };

  explicit Regex(std::string_view pattern);

  // The first match at or after `from`. `text` must be valid UTF-8: it is not checked.
  std::optional<TextRange> find(std::string_view text, size_t from, Scratch& scratch) const;

 private:
  std::shared_ptr<void> code_;
  std::string pattern_;
};

}  // namespace khipu
