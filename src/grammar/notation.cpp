#include "grammar/notation.h"

#include <algorithm>

namespace khipu::grammar {

Id Notation::any_string(Builder& builder) {
  return string([&](StringSyntax& syntax) { return builder.repeat(syntax.any_character(), 0); });
}

Id item_list(Builder& builder, const Items& items, Id separator) {
  if (items.least > items.most) return builder.nothing();
  if (items.most == 0) return builder.literal("");
  const std::span<const Id> leading = items.leading.empty() ? std::span(&items.rest, 1) : std::span(items.leading);
  const int listed = static_cast<int>(std::min<size_t>(leading.size(), items.most));
  Id tail = builder.repeat(builder.sequence({separator, items.rest}), std::max(items.least - listed, 0),
                           items.most == kUnbounded ? kUnbounded : items.most - listed);
  for (int index = listed - 1; index >= 0; --index) {
    tail = index > 0 ? builder.sequence({separator, leading[index], tail}) : builder.sequence({leading[index], tail});
    if (index >= items.least) tail = builder.optional(tail);
  }
  return tail;
}

Id member_list(Builder& builder, const Members& members, const MemberSyntax& syntax) {
  std::vector<std::string_view> names;
  std::vector<Id> pairs, required, optional;
  for (const Member& member : members.listed) {
    names.push_back(member.name);
    pairs.push_back(syntax.pair([&](StringSyntax& strings) { return strings.text(member.name); }, member.value));
    (member.is_required ? required : optional).push_back(pairs.back());
  }
  const auto other_name = [&](StringSyntax& strings) { return strings.name_other_than(names); };
  const Id other = members.others ? syntax.pair(other_name, *members.others) : builder.nothing();
  if (syntax.any_order && pairs.size() <= Builder::kMaxSetMembers) {
    return builder.set(std::move(required), optional, other, syntax.separator);
  }

  // From the back: the members still to come after some have been written, and when none has.
  Id later = builder.repeat(builder.sequence({syntax.separator, other}), 0);
  Id first = builder.optional(builder.sequence({other, later}));
  for (size_t index = pairs.size(); index-- > 0;) {
    const Id from_here = builder.sequence({pairs[index], later});
    const Id after_separator = builder.sequence({syntax.separator, from_here});
    const bool is_required = members.listed[index].is_required;
    first = is_required ? from_here : builder.choice({from_here, first});
    later = is_required ? after_separator : builder.choice({after_separator, later});
  }
  return first;
}

Id blanks(Builder& builder) {
  const Id line = builder.literal("\n");
  const Id indentation = builder.repeat(one_of(builder, {{' ', ' '}, {'\t', '\t'}}), 1, 8);
  return builder.choice({builder.repeat(line, 0, 3), builder.sequence({builder.optional(line), indentation})});
}

}  // namespace khipu::grammar
