#include "chat/call_reader.h"

#include <algorithm>

#include "chat/literals.h"
#include "jinja/json.h"

namespace khipu {
namespace {

using jinja::Kind;
using jinja::Value;
using Body = CallFormat::Body;

constexpr int kMaxDepth = 32;

Value find_function(const Value& tools, std::string_view name) {
  if (!tools.is(Kind::kList)) return {};
  for (const Value& tool : tools.items()) {
    Value function = tool.field("function");
    if (equal(function.field("name"), Value::string(name))) return function;
  }
  return {};
}

// A tool's schema, for the types that it allows.
class Schema {
 public:
  explicit Schema(const Value& root) : Schema(root, root) {}

  Schema property(std::string_view name) const {
    return part([&](const Value& one) { return one.field("properties").field(name); });
  }
  Schema items() const {
    return part([](const Value& one) { return one.field("items"); });
  }

  bool names(std::string_view type) const {
    return std::ranges::any_of(choices_, [wanted = Value::string(type)](const Value& choice) {
      const Value named = choice.field("type");
      const auto is_wanted = [&](const Value& one) { return equal(one, wanted); };
      if (named.is(Kind::kList)) return std::ranges::any_of(named.items(), is_wanted);
      const Value listed = choice.field("enum");
      const Value example = listed.is(Kind::kList) && listed.truthy() ? listed.items()[0] : choice.field("const");
      return is_wanted(named) || (example.is(Kind::kString) && wanted.bytes() == "string");
    });
  }

  // Text stays text if it may be, unless it spells a value of another type that is named too.
  Value value_of(std::string_view text) const {
    std::string_view rest = text;
    const std::optional<Value> value = take_literal(rest);
    skip_blanks(rest);
    if (!value || !rest.empty() || value->is(Kind::kString)) return Value::string(text);
    const bool is_named = value->is_absent()       ? names("null")
                          : value->is(Kind::kBool) ? names("boolean")
                          : value->is_number()     ? names("number") || names("integer")
                          : value->is(Kind::kDict) ? names("object")
                                                   : names("array");
    return is_named || !names("string") ? *value : Value::string(text);
  }

 private:
  Schema(Value root, const Value& schema) : root_(std::move(root)) { add(schema); }

  template <class Pick>
  Schema part(const Pick& pick) const {
    Schema inner(root_, Value());
    for (const Value& choice : choices_) inner.add(pick(choice));
    return inner;
  }

  void add(const Value& schema) {
    constexpr size_t kMaxChoices = 64;  // which also ends a reference to itself
    if (!schema.is(Kind::kDict) || choices_.size() == kMaxChoices) return;
    choices_.push_back(schema);
    if (const Value reference = schema.field("$ref"); reference.is(Kind::kString)) {
      const std::string name = reference.bytes().substr(reference.bytes().rfind('/') + 1);
      for (const char* place : {"$defs", "definitions"}) add(root_.field(place).field(name));
    }
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      const Value list = schema.field(keyword);
      for (const Value& choice : list.is(Kind::kList) ? list.items() : jinja::List()) add(choice);
    }
  }

  Value root_;
  jinja::List choices_;
};

std::optional<std::string_view> take_until(std::string_view& text, std::string_view marker) {
  const size_t end = text.find(marker);
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view before = text.substr(0, end);
  text.remove_prefix(end + marker.size());
  return before;
}

class CallReader {
 public:
  CallReader(const CallFormat& format, const Value& tools) : format_(format), tools_(tools) {}

  std::optional<ToolCall> take(std::string_view& text) const {
    if (!take_marker(text, format_.call_open)) return std::nullopt;
    ToolCall call;
    const std::optional<Value> arguments =
        format_.body == Body::kObject ? take_object(text, call) : take_named(text, call);
    if (!arguments || !arguments->is(Kind::kDict) || call.name.empty()) return std::nullopt;
    // Only its closing marker shows that a tagged call has all its arguments.
    const bool may_stay_open = format_.body != Body::kTagged && format_.body != Body::kNested;
    if (!take_marker(text, format_.call_close) && !(text.empty() && may_stay_open)) return std::nullopt;
    call.arguments = to_json(*arguments).bytes();
    return call;
  }

 private:
  std::optional<Value> take_object(std::string_view& text, ToolCall& call) const {
    const std::optional<Value> object = take_literal(text);
    if (!object || !object->field("name").is(Kind::kString)) return std::nullopt;
    call.name = object->field("name").bytes();
    // With no marker, it might be an answer in JSON.
    if (format_.triggers().empty() && find_function(tools_, call.name).is_absent()) return std::nullopt;
    if (const Value id = object->field("id"); id.is(Kind::kString)) call.id = id.bytes();
    const Value arguments = object->field(object->field("arguments").is_absent() ? "parameters" : "arguments");
    if (!arguments.is(Kind::kString)) return arguments.is_absent() ? Value(jinja::Dict()) : arguments;
    std::string_view quoted = arguments.bytes();
    return take_literal(quoted);
  }

  std::optional<Value> take_named(std::string_view& text, ToolCall& call) const {
    call.name = take_name(text);
    if (format_.name_is_id) {
      if (!take_marker(text, ":")) return std::nullopt;
      call.id = call.name + ":" + std::string(take_name(text));
      if (call.name.starts_with("functions.")) call.name.erase(0, call.name.find('.') + 1);
    }
    if (!format_.id_open.empty() && take_marker(text, format_.id_open)) call.id = take_name(text);
    if (!take_marker(text, format_.name_close)) return std::nullopt;
    const Schema schema(find_function(tools_, call.name).field("parameters"));
    switch (format_.body) {
      case Body::kPython:
        return take_keywords(text);
      case Body::kTagged:
        return take_tagged(text, schema);
      case Body::kNested:
        return take_nested(text, schema, 0);
      default:
        return take_literal(text, format_.quote);
    }
  }

  static std::optional<Value> take_keywords(std::string_view& text) {
    if (!take_marker(text, "(")) return std::nullopt;
    jinja::Dict entries;
    while (!take_marker(text, ")")) {
      const std::string_view key = take_name(text);
      const std::optional<Value> value = !key.empty() && take_marker(text, "=") ? take_literal(text) : std::nullopt;
      if (!value || !(take_marker(text, ",") || text.starts_with(')'))) return std::nullopt;
      entries.emplace_back(Value::string(key), *value);
    }
    return Value(std::move(entries));
  }

  std::optional<Value> take_tagged(std::string_view& text, const Schema& schema) const {
    jinja::Dict entries;
    while (take_marker(text, format_.key_open)) {
      const std::optional<std::string_view> tag = take_until(text, format_.key_close);
      if (!tag || (!format_.value_open.empty() && !take_marker(text, format_.value_open))) return std::nullopt;
      std::optional<std::string_view> value = take_until(text, format_.value_close);
      if (!value) return std::nullopt;
      if (format_.lines_around_values && value->starts_with('\n')) value->remove_prefix(1);
      if (format_.lines_around_values && value->ends_with('\n')) value->remove_suffix(1);
      const std::string_view key = tag->substr(0, tag->find('"'));
      const bool is_text = tag->ends_with("string=\"true\"");
      entries.emplace_back(Value::string(key), is_text ? Value::string(*value) : schema.property(key).value_of(*value));
    }
    return Value(std::move(entries));
  }

  // Up to the tag that closes them.
  std::optional<Value> take_nested(std::string_view& text, const Schema& schema, int depth) const {
    const std::string open = std::string(format_.key_open) + "<";
    const std::string close = open + "/";
    const auto has_tag_next = [&](std::string_view rest) { return take_marker(rest, open) && !rest.starts_with('/'); };
    if (depth > 0 && !has_tag_next(text)) {
      const std::string_view value = text.substr(0, text.find(close));
      text.remove_prefix(value.size());
      if (value.empty() && schema.names("array")) return Value(jinja::List());
      return value.empty() && schema.names("object") ? Value(jinja::Dict()) : schema.value_of(value);
    }
    jinja::Dict entries;
    jinja::List items;
    while (depth < kMaxDepth && has_tag_next(text) && take_marker(text, open)) {
      const std::optional<std::string_view> key = take_until(text, ">");
      if (!key) return std::nullopt;
      const bool is_item = *key == "item" && depth > 0 && !schema.names("object");
      const std::optional<Value> value = take_nested(text, is_item ? schema.items() : schema.property(*key), depth + 1);
      if (!value || !take_marker(text, close + std::string(*key) + ">")) return std::nullopt;
      is_item ? items.push_back(*value) : entries.push_back({Value::string(*key), *value});
    }
    return items.empty() ? Value(std::move(entries)) : Value(std::move(items));
  }

  const CallFormat& format_;
  const Value& tools_;
};

}  // namespace

std::vector<ToolCall> take_calls(std::string_view& text, const CallFormat& format, const Value& tools) {
  const CallReader reader(format, tools);
  std::vector<ToolCall> calls;
  std::string_view rest = text;
  take_marker(rest, format.wrapper_open);
  if (format.listed) take_marker(rest, "[");
  while (std::optional<ToolCall> call = reader.take(rest)) {
    calls.push_back(std::move(*call));
    take_marker(rest, format.listed ? "," : ";");
    text = rest;
  }
  if (calls.empty()) return calls;
  if (format.listed) take_marker(text, "]");
  take_marker(text, format.wrapper_close);
  skip_blanks(text);
  return calls;
}

}  // namespace khipu
