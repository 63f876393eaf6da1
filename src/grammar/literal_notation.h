// JSON, and its relatives with brackets and commas.
#pragma once

#include "grammar/notation.h"

namespace khipu::grammar {

struct LiteralStyle {
  bool any_order = false;  // of an object's members
  bool python = false;     // 'strings', True, False and None may come too
  std::string quote;       // if there is one, strings are raw between two of it, and names are bare
};

class LiteralNotation final : public Notation {
 public:
  LiteralNotation(Builder& builder, LiteralStyle style);

  Id any_value() override { return value_; }
  Id string(const Contents& contents) override;
  Id number(Id digits) override { return digits; }
  Id word(std::string_view word) override;
  Id array(const Items& items) override { return enclosed("[]", item_list(builder_, items, comma_)); }
  Id object(const Members& members) override;
  // As Python's (name=value, ...).
  Id keywords(const Members& members);

 private:
  Id enclosed(std::string_view brackets, Id contents);

  Builder& builder_;
  LiteralStyle style_;
  std::vector<StringSyntax> strings_;
  StringSyntax names_;
  Id space_, comma_, colon_, value_;
};

}  // namespace khipu::grammar
