// The strings and numbers that a schema allows.
#pragma once

#include <functional>
#include <optional>

#include "base/json.h"
#include "grammar/number_syntax.h"
#include "grammar/string_syntax.h"

namespace khipu::grammar {

class ScalarRules {
 public:
  // It is told of each keyword that is not enforced, with the reason.
  using Relax = std::function<void(std::string_view keyword, std::string_view reason)>;

  ScalarRules(Builder& builder, Relax relax) : builder_(builder), numbers_(builder), relax_(std::move(relax)) {}

  Id contents(const Json& schema, StringSyntax& syntax);
  Id integer(const Json& schema);
  Id number(const Json& schema);

 private:
  std::optional<Id> patterned(const Json& schema, StringSyntax& syntax);

  Builder& builder_;
  NumberSyntax numbers_;
  Relax relax_;
  std::map<std::pair<std::string, StringSyntax*>, Id> patterns_;  // schemas repeat them
};

// The value of a keyword such as minItems.
int count_or(const Json& schema, const char* keyword, int usual);

}  // namespace khipu::grammar
