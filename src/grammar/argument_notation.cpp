#include "grammar/argument_notation.h"

namespace khipu::grammar {
namespace {

using Form = ArgumentStyle::Form;

// What follows a key's tag, with the tag that closes it.
class TaggedValue final : public Notation {
 public:
  TaggedValue(Builder& builder, const ArgumentStyle& style)
      : builder_(builder),
        literals_(builder, style.literals),
        line_(style.lines_around_values ? builder.optional(builder.literal("\n")) : builder.literal("")),
        open_(opening(style.value_open)),
        close_(builder.sequence({line_, builder.commit(style.value_close)})),
        text_(StringSyntax::raw(builder, opening(style.text_open), line_, style.value_close)) {}

  Notation& inner() override { return literals_; }
  Id any_value() override { return builder_.choice({any_string(builder_), enclosed(literals_.any_value())}); }
  Id string(const Contents& contents) override { return text_.enclosed(contents(text_)); }
  Id number(Id digits) override { return enclosed(digits); }
  Id word(std::string_view word) override { return enclosed(literals_.word(word)); }
  Id array(const Items& items) override { return enclosed(literals_.array(items)); }
  Id object(const Members& members) override { return enclosed(literals_.object(members)); }

 private:
  Id opening(std::string_view marker) {
    return marker.empty() ? line_ : builder_.sequence({blanks(builder_), builder_.literal(marker), line_});
  }
  Id enclosed(Id literal) { return builder_.sequence({open_, literal, close_}); }

  Builder& builder_;
  LiteralNotation literals_;
  Id line_, open_, close_;
  StringSyntax text_;
};

// What follows an opening tag, up to the name in its closing tag: only there is a text known to have ended.
class NestedValue final : public Notation {
 public:
  NestedValue(Builder& builder, const std::string& before_tag)
      : builder_(builder),
        blanks_(blanks(builder)),
        open_(builder.literal(before_tag + "<")),
        close_(builder.commit(before_tag + "</")),
        text_(StringSyntax::raw(builder, builder.literal(""), builder.literal(""), before_tag + "</")),
        names_(StringSyntax::bare(builder)),
        value_(builder.declare("a value")) {
    builder.define(value_, builder.choice({any_string(builder), object({{}, value_})}));
  }

  Id any_value() override { return value_; }
  Id string(const Contents& contents) override { return text_.enclosed(contents(text_)); }
  Id number(Id digits) override { return builder_.sequence({digits, close_}); }
  Id word(std::string_view word) override { return number(builder_.literal(word)); }
  Id object(const Members& members) override { return builder_.sequence({tags(members), blanks_, close_}); }

  Id array(const Items& items) override {
    Items tagged = items;
    const Id name = builder_.literal("item");
    for (Id& item : tagged.leading) item = tag(name, item);
    tagged.rest = tag(name, items.rest);
    return builder_.sequence({item_list(builder_, tagged, blanks_), blanks_, close_});
  }

  Id tags(const Members& members) {
    const auto pair = [this](const Contents& name, Id value) { return tag(name(names_), value); };
    return member_list(builder_, members, {pair, blanks_});
  }

 private:
  Id tag(Id name, Id value) {
    const Id end = builder_.literal(">");
    return builder_.sequence({open_, name, end, value, name, end});
  }

  Builder& builder_;
  Id blanks_, open_, close_;
  StringSyntax text_, names_;
  Id value_;
};

class Arguments final : public Notation {
 public:
  using List = std::function<Id(const Members&)>;

  Arguments(Builder& builder, std::unique_ptr<Notation> values, List list)
      : builder_(builder), values_(std::move(values)), list_(std::move(list)) {}

  Notation& inner() override { return *values_; }
  Id any_value() override { return list_({{}, values_->any_value()}); }
  Id string(const Contents& /*contents*/) override { return builder_.nothing(); }
  Id number(Id /*digits*/) override { return builder_.nothing(); }
  Id word(std::string_view /*word*/) override { return builder_.nothing(); }
  Id array(const Items& /*items*/) override { return builder_.nothing(); }
  Id object(const Members& members) override { return list_(members); }

 private:
  Builder& builder_;
  std::unique_ptr<Notation> values_;
  List list_;
};

template <class Values>
std::unique_ptr<Notation> listed_by(Builder& builder, std::unique_ptr<Values> values,
                                    Id (Values::*list)(const Members&)) {
  Arguments::List bound = std::bind_front(list, values.get());
  return std::make_unique<Arguments>(builder, std::move(values), std::move(bound));
}

}  // namespace

std::unique_ptr<Notation> argument_notation(Builder& builder, const ArgumentStyle& style) {
  if (style.form == Form::kNestedTags) {
    return listed_by(builder, std::make_unique<NestedValue>(builder, style.key_open), &NestedValue::tags);
  }
  if (style.form != Form::kTags) {
    return listed_by(builder, std::make_unique<LiteralNotation>(builder, style.literals),
                     style.form == Form::kKeywords ? &LiteralNotation::keywords : &LiteralNotation::object);
  }
  const auto tags = [&builder, names = StringSyntax::bare(builder), open = builder.literal(style.key_open),
                     close = builder.literal(style.key_close)](const Members& members) mutable {
    const auto pair = [&](const Notation::Contents& name, Id value) {
      return builder.sequence({open, name(names), close, value});
    };
    return member_list(builder, members, {pair, blanks(builder)});
  };
  return std::make_unique<Arguments>(builder, std::make_unique<TaggedValue>(builder, style), Arguments::List(tags));
}

}  // namespace khipu::grammar
