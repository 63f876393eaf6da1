// The ways in which a model may write a string.
#pragma once

#include <span>

#include "grammar/characters.h"

namespace khipu::grammar {

class StringSyntax {
 public:
  // Between two of these marks, with JSON's escapes.
  static StringSyntax escaped(Builder& builder, char mark);
  // Without escapes. It ends at the first `close`, before which `padding` may stand.
  static StringSyntax raw(Builder& builder, Id open, Id padding, std::string_view close);
  // A name with nothing around it. Only those that a schema lists may have more than letters, digits, _, - and a dot.
  static StringSyntax bare(Builder& builder);

  bool is_raw() const { return mark_ == 0; }
  Id enclosed(Id contents) { return builder_->sequence({open_, contents, close_}); }

  Id any_character() const { return any_character_; }
  // One of them, escaped if it has to be.
  Id character(const Characters& characters);
  Id text(std::string_view text);
  // It has no escapes, which could spell one of the names in another way.
  Id name_other_than(std::span<const std::string_view> names);

 private:
  StringSyntax(Builder& builder, char mark, Characters plain);

  std::string spelling(char32_t code) const;
  Id plain_character(const Characters& characters);
  Id ending_other_than(std::span<const std::string_view> endings, bool may_be_empty);

  Builder* builder_;
  char mark_;         // 0 if there are no escapes
  Characters plain_;  // they stand for themselves, and cannot end the string
  Id beyond_ascii_, any_character_ = 0, plain_text_ = 0, open_ = 0, close_ = 0;
};

}  // namespace khipu::grammar
