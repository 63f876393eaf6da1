// JSON's own forms, with the limits that a schema can put on them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "grammar/characters.h"

namespace khipu::grammar {

// A model can stall in whatever has no end, so white space and digits are bounded.
class JsonSyntax {
 public:
  // The greatest magnitude of a number's whole part. A double holds every integer up to it.
  static constexpr int64_t kLargest = 999'999'999'999'999;

  struct Member {
    std::string name;
    Id value = 0;
    bool is_required = false;
  };

  explicit JsonSyntax(Builder& builder);

  Id any_value() const { return value_; }
  Id any_number() const { return number_; }
  Id any_character() const { return character_; }

  // One of them inside a string, escaped if it has to be.
  Id character(const Characters& characters);
  Id quoted(Id characters) { return builder_.sequence({quote_, characters, quote_}); }

  Id integer(int64_t least, int64_t most);
  // The decimals between the two that are not whole.
  Id fraction(int64_t above, int64_t below);

  // The `leading` items are in order, and `rest` serves for each one after them.
  Id array(std::span<const Id> leading, Id rest, int least, int most);
  // Members come in their order, and then any others, if `others` gives their value.
  Id object(std::span<const Member> members, std::optional<Id> others);

 private:
  Id digits_between(std::string_view least, std::string_view most);
  Id natural(int64_t least, int64_t most);
  Id name_other_than(std::span<const std::string_view> names);
  Id enclosed(std::string_view brackets, Id contents, bool may_be_empty);

  Builder& builder_;
  Id quote_, digit_, space_, comma_, colon_;
  Id character_ = 0, plain_characters_ = 0, number_ = 0, value_ = 0;
};

}  // namespace khipu::grammar
