#include "engine/call_grammar.h"

#include "base/error.h"
#include "grammar/schema.h"
#include "jinja/json.h"

namespace khipu {
namespace {

using grammar::Id;
using Body = CallFormat::Body;

constexpr int kLongestId = 64;
// For all tools. The rest of a grammar needs room too.
constexpr size_t kMaxExpressions = grammar::Builder::kMaxExpressions / 2;

grammar::ArgumentStyle style_of(const CallFormat& format) {
  using enum grammar::ArgumentStyle::Form;
  // Templates print a bare value as Jinja does, which is as Python does.
  const bool python = format.python || format.has_tags() || format.body == Body::kPython || !format.quote.empty();
  return {.form = format.body == Body::kPython   ? kKeywords
                  : format.body == Body::kTagged ? kTags
                  : format.body == Body::kNested ? kNestedTags
                                                 : kObject,
          .literals = {.any_order = true, .python = python, .quote = format.quote},
          .key_open = format.key_open,
          .key_close = format.key_close,
          .text_open = format.text_open,
          .value_open = format.value_open,
          .value_close = format.value_close,
          .lines_around_values = format.lines_around_values};
}

}  // namespace

CallGrammar::CallGrammar(grammar::Builder& builder, const CallFormat& format, const jinja::Value& tools,
                         std::vector<std::string>& warnings)
    : builder_(builder), format_(format), blanks_(grammar::blanks(builder)) {
  const grammar::ArgumentStyle style = style_of(format);
  const Id unchecked = builder.include(compile_arguments("{}", style).grammar);
  size_t expressions = 0;
  for (const jinja::Value& tool : tools.items()) {
    const jinja::Value function = tool.field("function"), schema = function.field("parameters");
    Tool& added = tools_.emplace_back(Tool{function.field("name").bytes(), unchecked});
    if (schema.is_absent()) continue;
    grammar::CompiledSchema compiled;
    if (expressions <= kMaxExpressions) compiled = compile_arguments(to_json(schema).bytes(), style);
    expressions += compiled.grammar.expressions.size();
    if (expressions <= kMaxExpressions) {
      added.arguments = builder.include(compiled.grammar);
    } else {
      compiled.warnings = {"the schema is not enforced: together with those before it, it is too large"};
    }
    for (const std::string& warning : compiled.warnings) {
      warnings.push_back(fmt::format("the tool {:.80}: {}", added.name, warning));
    }
  }
}

// Negative if the format has none.
Id CallGrammar::marker(std::string_view text) { return text.empty() ? -1 : builder_.literal(text); }

Id CallGrammar::spaced(std::vector<Id> parts) {
  std::erase(parts, -1);
  for (size_t index = parts.size(); index-- > 1;) parts.insert(parts.begin() + index, blanks_);
  return builder_.sequence(std::move(parts));
}

Id CallGrammar::id() {
  grammar::Characters letters = {{'0', '9'}, {'A', 'Z'}, {'a', 'z'}};
  if (format_.short_ids) return builder_.repeat(one_of(builder_, letters), kShortIdLength, kShortIdLength);
  letters.insert(letters.end(), {{'_', '_'}, {'-', '-'}});
  return builder_.repeat(one_of(builder_, letters), 1, kLongestId);
}

// The name comes before the arguments, so that they can be streamed.
Id CallGrammar::object_body() {
  const Id comma = marker(","), quote = marker("\"");
  const auto key = [this](std::string_view name) { return marker(quote_json(name) + ":"); };
  const Id arguments_key = builder_.choice({key(format_.arguments_key), key("arguments")});
  const Id after_name = spaced({comma, arguments_key});
  std::vector<Id> options;
  options.reserve(tools_.size());
  for (const Tool& tool : tools_) {
    // A bare object may be an answer until it has named a tool.
    options.push_back(builder_.sequence({builder_.commit(quote_json(tool.name)), after_name, blanks_, tool.arguments}));
  }
  const Id members = spaced({key(format_.name_key), builder_.choice(std::move(options))});
  if (format_.extra_key.empty()) return spaced({marker("{"), members, marker("}")});
  const Id extra = spaced({key(format_.extra_key), builder_.sequence({quote, id(), quote})});
  const Id last = builder_.optional(builder_.sequence({comma, blanks_, extra}));
  const Id first = builder_.optional(builder_.sequence({extra, comma, blanks_}));
  return spaced({marker("{"), builder_.sequence({first, members, last}), marker("}")});
}

Id CallGrammar::named_body() {
  const Id number = builder_.repeat(builder_.bytes('0', '9'), 1, 6);
  const Id later_id = format_.id_open.empty() ? -1 : builder_.optional(spaced({marker(format_.id_open), id()}));
  const Id name_close = marker(format_.name_close);
  std::vector<Id> options;
  for (const Tool& tool : tools_) {
    const Id name = format_.name_is_id ? builder_.sequence({marker("functions." + tool.name + ":"), number})
                                       : builder_.literal(tool.name);
    options.push_back(spaced({name, later_id, name_close, tool.arguments}));
  }
  const Id named = builder_.choice(std::move(options));
  return format_.id_close.empty() ? named : spaced({id(), marker(format_.id_close), named});
}

Id CallGrammar::call() {
  return spaced({format_.call_open.empty() ? -1 : builder_.commit(format_.call_open),
                 format_.body == Body::kObject ? object_body() : named_body(), marker(format_.call_close)});
}

Id CallGrammar::group() {
  Id calls = call();
  if (!format_.single && (format_.listed || !format_.wrapper_open.empty())) {
    const Id next =
        format_.listed ? builder_.sequence({marker(","), blanks_, calls}) : builder_.sequence({blanks_, calls});
    calls = builder_.sequence({calls, builder_.repeat(next, 0)});
  }
  if (format_.listed) calls = spaced({marker("["), calls, marker("]")});
  if (format_.wrapper_open.empty()) return calls;
  // For some models the closing marker is the token that ends a turn.
  const Id close = builder_.optional(builder_.sequence({blanks_, builder_.literal(format_.wrapper_close)}));
  return builder_.sequence({builder_.commit(format_.wrapper_open), blanks_, calls, close});
}

Id CallGrammar::tolerated_group() {
  if (format_.triggers().size() < 2) return group();
  const Id close = builder_.optional(builder_.sequence({blanks_, builder_.literal(format_.wrapper_close)}));
  return builder_.choice({group(), builder_.sequence({call(), close})});
}

// The recipient stands before the channel or after it.
Id CallGrammar::channel_message() {
  const Id channel = builder_.choice({marker("<|channel|>commentary"), marker("<|channel|>analysis")});
  const Id type = builder_.choice({marker(" json"), marker(" <|constrain|>json"), marker("<|constrain|>json")});
  const Id header_end = builder_.sequence({builder_.optional(type), marker(format_.name_close)});
  std::vector<Id> options;
  for (const Tool& tool : tools_) {
    const Id recipient = marker(" " + format_.call_open + tool.name);
    const Id header =
        builder_.choice({builder_.sequence({recipient, channel}), builder_.sequence({channel, recipient})});
    options.push_back(builder_.sequence({header, header_end, blanks_, tool.arguments}));
  }
  return builder_.choice(std::move(options));
}

}  // namespace khipu
