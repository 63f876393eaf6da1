// The strings and numbers that a schema allows.
#pragma once

#include <functional>

#include "base/json.h"
#include "grammar/json_syntax.h"

namespace khipu::grammar {

class ScalarRules {
 public:
  // It is told of each keyword that is not enforced, with the reason.
  using Relax = std::function<void(std::string_view keyword, std::string_view reason)>;

  ScalarRules(Builder& builder, JsonSyntax& json, Relax relax)
      : builder_(builder), json_(json), relax_(std::move(relax)) {}

  Id string(const Json& schema);
  Id integer(const Json& schema);
  Id number(const Json& schema);

 private:
  std::optional<Id> patterned(const Json& schema);

  Builder& builder_;
  JsonSyntax& json_;
  Relax relax_;
};

// The value of a keyword such as minItems.
int count_or(const Json& schema, const char* keyword, int usual);

}  // namespace khipu::grammar
