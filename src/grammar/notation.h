// How the values of a schema are written: as JSON, or in one of the forms that models have for a call's arguments.
#pragma once

#include <functional>
#include <optional>

#include "grammar/string_syntax.h"

namespace khipu::grammar {

struct Member {
  std::string name;
  Id value = 0;
  bool is_required = false;
};

struct Members {
  std::vector<Member> listed;
  std::optional<Id> others;  // their value, if there may be any
};

// The `leading` items are in order, and `rest` serves for each one after them.
struct Items {
  std::vector<Id> leading;
  Id rest = 0;
  int least = 0, most = kUnbounded;
};

class Notation {
 public:
  // A string's characters. It is asked once for each way of writing strings.
  using Contents = std::function<Id(StringSyntax&)>;

  virtual ~Notation() = default;

  // Of members and items.
  virtual Notation& inner() { return *this; }

  virtual Id any_value() = 0;
  virtual Id string(const Contents& contents) = 0;
  virtual Id number(Id digits) = 0;
  // true, false or null.
  virtual Id word(std::string_view word) = 0;
  virtual Id array(const Items& items) = 0;
  virtual Id object(const Members& members) = 0;

 protected:
  Id any_string(Builder& builder);
};

// The rest is for notations. Both lists may be empty, where their bounds allow it.

Id item_list(Builder& builder, const Items& items, Id separator);

struct MemberSyntax {
  // A name, which `contents` spells, with its value.
  std::function<Id(const Notation::Contents& name, Id value)> pair;
  Id separator = 0;
  bool any_order = true;  // otherwise the listed ones come in their order, and then the others
};

Id member_list(Builder& builder, const Members& members, const MemberSyntax& syntax);

// What may stand between two markers: a few line ends, or an indentation. A model that is kept from
// what it wants to write fills all the room that it is given.
Id blanks(Builder& builder);

}  // namespace khipu::grammar
