#include "jinja/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "jinja/budget.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

std::string ascii_escape(char32_t code) {
  const auto number = static_cast<uint32_t>(code);
  if (number < 0x7f) return json_escape(code);
  if (number < 0x10000) return fmt::format("\\u{:04x}", number);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((number - 0x10000) >> 10), 0xdc00 + (number & 0x3ff));
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    const Recursion recursion;
    if (value.is(Kind::kString)) return write_string(value.text());
    if (value.is_list_like()) return write_list(value.items());
    if (value.is(Kind::kDict)) return write_dict(value.entries());
    write_scalar(value);
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::kNone)) return out_.append("null");
    if (value.is(Kind::kBool)) return out_.append(value.truthy() ? "true" : "false");
    if (!value.is_number()) fail("cannot write {} as JSON", value.describe());
    if (std::isnan(value.as_real())) return out_.append("NaN");
    if (std::isinf(value.as_real())) return out_.append(value.as_real() < 0 ? "-Infinity" : "Infinity");
    print(value, out_);
  }

  void write_string(const Text& text) {
    out_.append("\"");
    const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
    if (std::ranges::all_of(text.bytes(), is_plain)) {
      out_.append(text);
    } else {
      append_escaped(text, out_,
                     [this](char32_t code) { return style_.ascii ? ascii_escape(code) : json_escape(code); });
    }
    out_.append("\"");
  }

  void write_list(const List& items) {
    open("[");
    for (const Value& item : items) {
      start_item(&item == items.data());
      write(item);
    }
    close("]", items.empty());
  }

  void write_dict(Dict entries) {
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(),
                       [](const auto& one, const auto& other) { return less(one.first, other.first); });
    }
    open("{");
    for (const auto& entry : entries) {
      start_item(&entry == entries.data());
      if (entry.first.is(Kind::kString)) {
        write_string(entry.first.text());
      } else {
        out_.append("\"");
        write_scalar(entry.first);
        out_.append("\"");
      }
      out_.append(style_.key_separator);
      write(entry.second);
    }
    close("}", entries.empty());
  }

  void open(std::string_view bracket) {
    out_.append(bracket);
    ++level_;
  }

  void start_item(bool first) {
    if (!first) out_.append(style_.item_separator);
    start_line();
  }

  void close(std::string_view bracket, bool empty) {
    --level_;
    if (!empty) start_line();
    out_.append(bracket);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int level = 0; level < level_; ++level) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int level_ = 0;
};

Value convert(const Json& json, Origin origin) {
  if (json.is_string()) return Value::string(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_float() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    return Value::real(json.get<double>());
  }
  if (json.is_number()) return Value::integer(json.get<int64_t>());
  if (json.is_array()) {
    List items;
    for (const Json& item : json) items.push_back(convert(item, origin));
    return Value(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Dict entries;
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    entries.emplace_back(Value::string(key, origin), convert(item, origin));
  }
  return Value(std::move(entries));
}

}  // namespace

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).write(value);
  return out;
}

Value from_json(std::string_view text, Origin origin, std::string_view subject, const JsonLimits& limits) {
  spend(text.size());
  return convert(parse_json(text, subject, limits), origin);
}

}  // namespace khipu::jinja
