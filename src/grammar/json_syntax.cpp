#include "grammar/json_syntax.h"

#include <algorithm>

#include "base/error.h"
#include "tokenizer/unicode.h"

namespace khipu::grammar {
namespace {

constexpr size_t kMaxNameBytes = 1024;

Characters needing_escapes() { return {{0, 0x1f}, {'"', '"'}, {'\\', '\\'}}; }

std::string spelling(char32_t code) {
  constexpr std::u32string_view kShort = U"\"\\\b\f\n\r\t";
  if (const size_t at = kShort.find(code); at != std::u32string_view::npos) return {'\\', "\"\\bfnrt"[at]};
  if (code < 0x20) return fmt::format("\\u{:04x}", static_cast<int>(code));
  std::string text;
  append_character(code, text);
  return text;
}

std::string quoted_name(std::string_view name) {
  std::string text = "\"";
  for (const char byte : name) text += (byte & 0x80) != 0 ? std::string{byte} : spelling(byte);
  return text + '"';
}

}  // namespace

JsonSyntax::JsonSyntax(Builder& builder)
    : builder_(builder),
      quote_(builder.literal("\"")),
      digit_(builder.bytes('0', '9')),
      space_(builder.optional(
          builder.choice({builder.literal(" "),
                          builder.sequence({builder.literal("\n"),
                                            builder.repeat(one_of(builder, {{' ', ' '}, {'\t', '\t'}}), 0, 40)})}))),
      comma_(builder.sequence({builder.literal(","), space_})),
      colon_(builder.sequence({builder.literal(":"), builder.optional(builder.literal(" "))})) {
  const Id plain = one_of(builder, all_but(needing_escapes()));
  plain_characters_ = builder.repeat(plain, 0);
  const Id hex = one_of(builder, {{'0', '9'}, {'a', 'f'}, {'A', 'F'}});
  const auto unit = [&](const Characters& first, Id second) {
    return builder.sequence({builder.literal("\\u"), one_of(builder, first), second, hex, hex});
  };
  // \uD800 to \uDFFF come only in pairs, which are one character.
  const Characters d = {{'d', 'd'}, {'D', 'D'}};
  const Id pair = builder.sequence({unit(d, one_of(builder, {{'8', '9'}, {'a', 'b'}, {'A', 'B'}})),
                                    unit(d, one_of(builder, {{'c', 'f'}, {'C', 'F'}}))});
  character_ =
      builder.choice({plain, character(needing_escapes()), builder.literal("\\/"), pair,
                      unit(without({{'0', '9'}, {'a', 'f'}, {'A', 'F'}}, d), hex), unit(d, builder.bytes('0', '7'))});

  const Id exponent =
      builder.sequence({one_of(builder, {{'e', 'e'}, {'E', 'E'}}),
                        builder.optional(one_of(builder, {{'+', '+'}, {'-', '-'}})), builder.repeat(digit_, 1, 2)});
  number_ = builder.sequence({builder.optional(builder.literal("-")), natural(0, kLargest),
                              builder.optional(builder.sequence({builder.literal("."), builder.repeat(digit_, 1, 17)})),
                              builder.optional(exponent)});
  value_ = builder.declare("a JSON value");
  builder.define(value_, builder.choice({object({}, value_), array({}, value_, 0, kUnbounded),
                                         quoted(builder.repeat(character_, 0)), number_, builder.literal("true"),
                                         builder.literal("false"), builder.literal("null")}));
}

Id JsonSyntax::character(const Characters& characters) {
  std::vector<Id> options = {one_of(builder_, without(characters, needing_escapes()))};
  for (const CharacterRange& range : without(characters, all_but(needing_escapes()))) {
    for (char32_t code = range.first; code <= range.last; ++code) options.push_back(builder_.literal(spelling(code)));
  }
  return options.size() == 1 ? options.front() : builder_.choice(std::move(options));
}

// Both have the same number of digits.
Id JsonSyntax::digits_between(std::string_view least, std::string_view most) {
  const auto count = static_cast<int>(least.size());
  const std::string zeros(count, '0');
  const std::string nines(count, '9');
  if (least == zeros && most == nines) return builder_.repeat(digit_, count, count);
  const auto starting = [&](int first, int last, std::string_view from, std::string_view to) {
    return builder_.sequence({builder_.bytes(first, last), digits_between(from.substr(1), to.substr(1))});
  };
  if (least[0] == most[0]) return starting(least[0], most[0], least, most);
  std::vector<Id> options = {starting(least[0], least[0], least, nines), starting(most[0], most[0], zeros, most)};
  if (most[0] - least[0] > 1) options.push_back(starting(least[0] + 1, most[0] - 1, zeros, nines));
  return builder_.choice(std::move(options));
}

Id JsonSyntax::natural(int64_t least, int64_t most) {
  std::vector<Id> options;
  for (int64_t next_power = 10; least <= most; next_power *= 10) {
    if (least >= next_power) continue;
    if (least * 10 == next_power && most == kLargest) {
      const auto digits_after = [](int64_t number) { return static_cast<int>(std::to_string(number).size()) - 1; };
      options.push_back(builder_.sequence(
          {builder_.bytes('1', '9'), builder_.repeat(digit_, digits_after(least), digits_after(most))}));
      break;
    }
    options.push_back(digits_between(std::to_string(least), std::to_string(std::min(most, next_power - 1))));
    least = next_power;
  }
  return builder_.choice(std::move(options));
}

Id JsonSyntax::integer(int64_t least, int64_t most) {
  const Id negative = builder_.sequence({builder_.literal("-"), natural(std::max<int64_t>(-most, 1), -least)});
  return builder_.choice({natural(std::max<int64_t>(least, 0), most), negative});
}

Id JsonSyntax::fraction(int64_t above, int64_t below) {
  const Id negative = builder_.sequence({builder_.literal("-"), natural(std::max<int64_t>(-below, 0), -above - 1)});
  return builder_.sequence({builder_.choice({natural(std::max<int64_t>(above, 0), below - 1), negative}),
                            builder_.literal("."), builder_.repeat(builder_.literal("0"), 0, 5),
                            builder_.bytes('1', '9'), builder_.repeat(digit_, 0, 8)});
}

Id JsonSyntax::enclosed(std::string_view brackets, Id contents, bool may_be_empty) {
  const Id filled = builder_.sequence({contents, space_});
  return builder_.sequence({builder_.literal(brackets.substr(0, 1)), space_,
                            may_be_empty ? builder_.optional(filled) : filled, builder_.literal(brackets.substr(1))});
}

Id JsonSyntax::array(std::span<const Id> leading, Id rest, int least, int most) {
  if (least > most) return builder_.nothing();
  if (most == 0) return enclosed("[]", builder_.nothing(), /*may_be_empty=*/true);
  if (leading.empty()) leading = {&rest, 1};
  const int listed = static_cast<int>(std::min<size_t>(leading.size(), most));
  Id tail = builder_.repeat(builder_.sequence({comma_, rest}), std::max(least - listed, 0),
                            most == kUnbounded ? most : most - listed);
  for (int index = listed - 1; index > 0; --index) {
    tail = builder_.sequence({comma_, leading[index], tail});
    if (index >= least) tail = builder_.optional(tail);
  }
  return enclosed("[]", builder_.sequence({leading.front(), tail}), least == 0);
}

// It has no escapes, which could spell one of the names in another way.
Id JsonSyntax::name_other_than(std::span<const std::string_view> names) {
  std::map<char32_t, std::vector<std::string_view>> by_start;
  for (const std::string_view name : names) {
    if (name.empty()) continue;
    const Character first = first_character(name);
    by_start[first.code].push_back(name.substr(first.size));
  }
  std::vector<Id> options;
  if (std::ranges::count(names, "") == 0) options.push_back(builder_.literal(""));
  Characters taken = needing_escapes();
  for (const auto& [code, endings] : by_start) {
    options.push_back(builder_.sequence({builder_.literal(spelling(code)), name_other_than(endings)}));
    taken.push_back({code, code});
  }
  options.push_back(builder_.sequence({one_of(builder_, all_but(taken)), plain_characters_}));
  return builder_.choice(std::move(options));
}

Id JsonSyntax::object(std::span<const Member> members, std::optional<Id> others) {
  // From the back: the members still to come after some have been written, and when none has.
  Id later = builder_.literal("");
  Id first = builder_.nothing();
  if (others) {
    std::vector<std::string_view> names;
    for (const Member& member : members) {
      if (member.name.size() > kMaxNameBytes) fail("a property's name is over the limit of {} bytes", kMaxNameBytes);
      names.push_back(member.name);
    }
    const Id name = names.empty() ? builder_.repeat(character_, 0) : name_other_than(names);
    const Id pair = builder_.sequence({quoted(name), colon_, *others});
    later = builder_.repeat(builder_.sequence({comma_, pair}), 0);
    first = builder_.sequence({pair, later});
  }
  for (size_t index = members.size(); index-- > 0;) {
    const Member& member = members[index];
    const Id pair = builder_.sequence({builder_.literal(quoted_name(member.name)), colon_, member.value});
    const Id from_here = builder_.sequence({pair, later});
    const Id after_comma = builder_.sequence({comma_, from_here});
    first = member.is_required ? from_here : builder_.choice({from_here, first});
    later = member.is_required ? after_comma : builder_.choice({after_comma, later});
  }
  return enclosed("{}", first, std::ranges::none_of(members, &Member::is_required));
}

}  // namespace khipu::grammar
