#include "jinja/printing.h"

#include <cmath>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

// Empty if the character stands for itself.
std::string python_escape(char32_t code, char quote) {
  if (code == static_cast<char32_t>(quote) || code == '\\') return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (is_printable(code)) return {};
  const auto number = static_cast<uint32_t>(code);
  if (number < 0x100) return fmt::format("\\x{:02x}", number);
  return number < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

void print_quoted(const Text& text, Text& out) {
  const auto has = [&](char quote) { return text.bytes().find(quote) != std::string::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(quote);
  append_escaped(text, out, [&](char32_t code) { return python_escape(code, quote[0]); });
  out.append(quote);
}

void print_items(const Value& value, Text& out) {
  const bool tuple = value.is(Kind::kTuple);
  out.append(tuple ? "(" : "[");
  for (const Value& item : value.items()) {
    if (&item != value.items().data()) out.append(", ");
    print_repr(item, out);
  }
  out.append(!tuple ? "]" : value.items().size() == 1 ? ",)" : ")");
}

void print_entries(const Dict& entries, Text& out) {
  out.append("{");
  for (const auto& entry : entries) {
    if (&entry != entries.data()) out.append(", ");
    print_repr(entry.first, out);
    out.append(": ");
    print_repr(entry.second, out);
  }
  out.append("}");
}

// fmt, like Python, prints the shortest digits that read back, with an exponent below 1e-4 and from 1e16.
std::string python_float(double value) {
  if (std::isnan(value)) return "nan";
  std::string digits = fmt::format("{}", value);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is(Kind::kString)) {
    out.append(value.text());
  } else if (!value.is(Kind::kUndefined)) {
    print_repr(value, out);
  }
}

Text to_text(const Value& value) {
  Text text;
  print(value, text);
  return text;
}

void print_repr(const Value& value, Text& out) {
  const Recursion recursion;
  switch (value.kind()) {
    case Kind::kUndefined:
      return out.append("Undefined");
    case Kind::kNone:
      return out.append("None");
    case Kind::kBool:
      return out.append(value.truthy() ? "True" : "False");
    case Kind::kInteger:
      return out.append(std::to_string(value.as_integer()));
    case Kind::kFloat:
      return out.append(python_float(value.as_real()));
    case Kind::kString:
      return print_quoted(value.text(), out);
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kGenerator:
      return print_items(value, out);
    case Kind::kDict:
      return print_entries(value.entries(), out);
    default:
      return out.append(fmt::format("<{}>", value.describe()));
  }
}

}  // namespace khipu::jinja
