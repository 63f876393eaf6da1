#include "chat/argument_types.h"

#include <algorithm>
#include <array>

#include "chat/scanner.h"

namespace khipu {
namespace {

using jinja::Kind;
using jinja::Value;

constexpr size_t kMaxChoices = 64;  // which also ends a reference to itself

bool is_text(const Value& value, std::string_view text) { return value.is(Kind::kString) && value.bytes() == text; }

bool has_type(const Value& value, std::string_view type) {
  return type == (value.is(Kind::kString) ? "string"
                  : value.is(Kind::kNone) ? "null"
                  : value.is(Kind::kBool) ? "boolean"
                  : value.is_number()     ? "number"
                  : value.is(Kind::kList) ? "array"
                  : value.is(Kind::kDict) ? "object"
                                          : "");
}

bool names_type(const Value& schema, std::string_view type) {
  const auto is_named = [&](const Value& name) {
    return is_text(name, type) || (type == "number" && is_text(name, "integer"));
  };
  const Value named = schema.field("type");
  if (named.is(Kind::kList)) return std::ranges::any_of(named.items(), is_named);
  if (!named.is_absent()) return is_named(named);
  if (const Value listed = schema.field("enum"); listed.is(Kind::kList)) {
    return std::ranges::any_of(listed.items(), [&](const Value& value) { return has_type(value, type); });
  }
  return has_type(schema.field("const"), type) || (type == "string" && !schema.field("pattern").is_absent());
}

bool lists_text(const Value& schema, std::string_view text) {
  const Value listed = schema.field("enum");
  return is_text(schema.field("const"), text) ||
         (listed.is(Kind::kList) &&
          std::ranges::any_of(listed.items(), [&](const Value& one) { return is_text(one, text); }));
}

}  // namespace

Value find_function(const Value& tools, std::string_view name) {
  if (!tools.is(Kind::kList)) return {};
  for (const Value& tool : tools.items()) {
    if (Value function = tool.field("function"); is_text(function.field("name"), name)) return function;
  }
  return {};
}

void ArgumentTypes::add(const Value& schema) {
  if (!schema.is(Kind::kDict) || choices_.size() == kMaxChoices) return;
  choices_.push_back(schema);
  if (const Value reference = schema.field("$ref"); reference.is(Kind::kString)) {
    Value target = root_;
    for (std::string_view path = reference.bytes(); path.find('/') != std::string_view::npos;) {
      path.remove_prefix(path.find('/') + 1);
      target = target.field(path.substr(0, path.find('/')));
    }
    add(target);
  }
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    const Value list = schema.field(keyword);
    if (!list.is(Kind::kList)) continue;
    for (const Value& choice : list.items()) add(choice);
  }
}

template <class Pick>
ArgumentTypes ArgumentTypes::of_part(const Pick& pick) const {
  ArgumentTypes inner{Value()};
  inner.root_ = root_;
  for (const Value& choice : choices_) inner.add(pick(choice));
  return inner;
}

ArgumentTypes ArgumentTypes::of_property(std::string_view name) const {
  return of_part([&](const Value& schema) {
    const Value listed = schema.field("properties").field(name);
    return listed.is_absent() ? schema.field("additionalProperties") : listed;
  });
}

ArgumentTypes ArgumentTypes::of_items() const {
  return of_part([](const Value& schema) { return schema.field("items"); });
}

bool ArgumentTypes::names(std::string_view type) const {
  return std::ranges::any_of(choices_, [&](const Value& choice) { return names_type(choice, type); });
}

bool ArgumentTypes::is_only_text() const {
  return names("string") && std::ranges::none_of(std::array{"null", "boolean", "number", "array", "object"},
                                                 [this](const char* type) { return names(type); });
}

std::string ArgumentTypes::json_of(std::string_view text) const {
  const std::string ended = std::string(text) + '\n';  // a scanner waits for more digits at the very end
  Scanner scanner(ended);
  std::string json;
  const bool is_listed = std::ranges::any_of(choices_, [&](const Value& choice) { return lists_text(choice, text); });
  if (!is_listed && scanner.copy_literal(json) && without_outer_blanks(scanner.rest()).empty() && json[0] != '"') {
    const char* type = json[0] == '{'                     ? "object"
                       : json[0] == '['                   ? "array"
                       : json[0] == 'n'                   ? "null"
                       : json[0] == 't' || json[0] == 'f' ? "boolean"
                                                          : "number";
    if (names(type) || !names("string")) return json;
  }
  json = '"';
  append_json_text(text, json);
  return json + '"';
}

}  // namespace khipu
