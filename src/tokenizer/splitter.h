// Runs a list of steps over a text, and hands out the words.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "tokenizer/charsmap.h"
#include "tokenizer/regex.h"
#include "tokenizer/steps.h"

namespace khipu {

class Splitter {
 public:
  // One thread's pass over the stretches of one input.
  class Pass {
   public:
    // A word is valid UTF-8, is not empty, and lasts until the sink returns.
    using Sink = std::function<void(std::string_view word)>;
    Pass(const Splitter& splitter, size_t input_size, Sink sink);

    // `bytes` may be invalid UTF-8. `first` says that they start the input.
    void split(std::string_view bytes, bool first);

   private:
    void run(size_t stage, std::string_view text, bool first);
    void cut(size_t stage, std::string_view text, bool first);
    std::string_view rewrite(size_t stage, std::string_view text, bool first);
    template <class Visit>
    void for_each_match(size_t stage, std::string_view text, const Visit& visit);
    void check_growth(size_t bytes) const;

    const Splitter& splitter_;
    Sink sink_;
    Regex::Scratch scratch_;
    std::string escaped_;
    std::vector<std::string> outputs_;  // by stage
    std::vector<size_t> bytes_seen_;    // by stage
    size_t max_bytes_;
  };

  // Throws for a pattern that does not compile.
  Splitter(const Steps& steps, Charsmap charsmap);

 private:
  struct Stage {
    Action action;
    std::optional<Regex> regex;
    std::string text;
  };

  std::vector<Stage> stages_;
  Charsmap charsmap_;
};

}  // namespace khipu
