#include "grammar/literal_notation.h"

#include "grammar/number_syntax.h"

namespace khipu::grammar {
namespace {

// A model can stall in whatever has no end.
Id white_space(Builder& builder) {
  const Id indentation = builder.repeat(one_of(builder, {{' ', ' '}, {'\t', '\t'}}), 0, 20);
  return builder.optional(
      builder.choice({builder.literal(" "), builder.sequence({builder.literal("\n"), indentation})}));
}

}  // namespace

LiteralNotation::LiteralNotation(Builder& builder, LiteralStyle style)
    : builder_(builder),
      style_(std::move(style)),
      names_(StringSyntax::bare(builder)),
      space_(white_space(builder)),
      comma_(builder.sequence({builder.literal(","), space_})),
      colon_(builder.sequence({builder.literal(":"), builder.optional(builder.literal(" "))})),
      value_(builder.declare("a value")) {
  if (!style_.quote.empty()) {
    strings_.push_back(StringSyntax::raw(builder, builder.literal(style_.quote), builder.literal(""), style_.quote));
  } else {
    strings_.push_back(StringSyntax::escaped(builder, '"'));
    if (style_.python) strings_.push_back(StringSyntax::escaped(builder, '\''));
  }
  builder.define(value_, builder.choice({object({{}, value_}), array({{}, value_}), any_string(builder),
                                         NumberSyntax(builder).any(), word("true"), word("false"), word("null")}));
}

Id LiteralNotation::string(const Contents& contents) {
  std::vector<Id> options;
  options.reserve(strings_.size());
  for (StringSyntax& syntax : strings_) options.push_back(syntax.enclosed(contents(syntax)));
  return options.size() == 1 ? options.front() : builder_.choice(std::move(options));
}

Id LiteralNotation::word(std::string_view word) {
  if (!style_.python) return builder_.literal(word);
  const char* python = word == "true" ? "True" : word == "false" ? "False" : "None";
  return builder_.choice({builder_.literal(word), builder_.literal(python)});
}

Id LiteralNotation::enclosed(std::string_view brackets, Id contents) {
  return builder_.sequence(
      {builder_.literal(brackets.substr(0, 1)), space_, contents, space_, builder_.literal(brackets.substr(1))});
}

Id LiteralNotation::object(const Members& members) {
  const auto pair = [this](const Contents& name, Id value) {
    return builder_.sequence({style_.quote.empty() ? string(name) : name(names_), colon_, value});
  };
  return enclosed("{}", member_list(builder_, members, {pair, comma_, style_.any_order}));
}

Id LiteralNotation::keywords(const Members& members) {
  const auto pair = [this](const Contents& name, Id value) {
    return builder_.sequence({name(names_), builder_.literal("="), value});
  };
  return enclosed("()", member_list(builder_, members, {pair, comma_}));
}

}  // namespace khipu::grammar
