// The flags that keep replies inside a grammar or a JSON schema.
#pragma once

#include <optional>

#include "cli/flags.h"
#include "grammar/constraint.h"

namespace khipu {

class ConstraintFlags {
 public:
  void add_to(Flags& flags);

  // Nothing if no flag was given. Logs what a schema asks for and does not get.
  std::optional<grammar::Constraint> compile(const Tokenizer& tokenizer) const;

 private:
  struct Source {
    std::string name;  // the flag, or its file
    std::string text;
    bool is_schema = false;
  };

  void choose(Source source);

  std::optional<Source> source_;
};

}  // namespace khipu
