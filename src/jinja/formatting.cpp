// Python's two ways to fill a pattern, with their common options: fill, alignment, sign, width, precision and type.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

constexpr int kMaxWidth = 100000;

struct Field {
  char fill = ' ';
  char align = 0;  // one of <>^, or = for zeros after the sign; 0 puts numbers right and the rest left
  bool plus = false;
  int width = 0;
  int precision = -1;
  char type = 0;
};

bool take(std::string_view& rest, char wanted) {
  if (!rest.starts_with(wanted)) return false;
  rest.remove_prefix(1);
  return true;
}

bool starts_with_digit(std::string_view rest) { return !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; }

int take_number(std::string_view& rest) {
  int number = 0;
  for (; starts_with_digit(rest); rest.remove_prefix(1)) {
    number = number * 10 + (rest[0] - '0');
    if (number > kMaxWidth) fail("a number in a format is above {}", kMaxWidth);
  }
  return number;
}

// +0W.P, the part that both syntaxes share.
void take_sizes(std::string_view& rest, Field& field) {
  field.plus = take(rest, '+');
  if (take(rest, '0') && field.align != '<') {
    field.fill = '0';
    field.align = '=';
  }
  field.width = take_number(rest);
  if (take(rest, '.')) field.precision = take_number(rest);
}

std::string format_number(const Value& value, const Field& field) {
  const int precision = field.precision < 0 ? 6 : field.precision;
  spend(precision);
  switch (field.type) {
    case 'd':
    case 'i':
      return std::to_string(value.is_integral() ? value.as_integer() : truncate_to_integer(value.as_real()));
    case 'x':
      return fmt::format("{:x}", value.as_integer());
    case 'X':
      return fmt::format("{:X}", value.as_integer());
    case 'f':
      return fmt::format("{:.{}f}", value.as_real(), precision);
    case 'e':
      return fmt::format("{:.{}e}", value.as_real(), precision);
    case 'g':
      return fmt::format("{:.{}g}", value.as_real(), precision);
    default:
      fail("the format type '{}' is not supported", field.type);
  }
}

void print_field(const Value& value, Field field, Text& out) {
  Text text;
  if (field.type == 'r') {
    print_repr(value, text);
  } else if (field.type == 0 || field.type == 's') {
    print(value, text);
    if (field.precision >= 0)
      text = slice(Value(text), Value::none(), Value::integer(field.precision), Value::none()).text();
  } else {
    text.append(format_number(value, field));
  }
  if (value.is_number() && (field.plus || text.bytes().starts_with('-'))) {
    const bool negative = text.bytes().starts_with('-');
    if (field.align == '=') {
      out.append(negative ? "-" : "+");
      text = text.part(negative ? 1 : 0, text.size());
      --field.width;
    } else if (!negative) {
      text = Text("+" + text.bytes());
    }
  }
  if (field.align == 0) field.align = value.is_number() ? '>' : '<';
  const std::string_view fill(&field.fill, 1);
  if (field.align == '^') {
    const auto length = static_cast<int64_t>(count_characters(text.bytes()));
    text = pad(text, length + (field.width - length) / 2, fill, Side::kLeft);
  }
  out.append(pad(text, field.width, fill, field.align == '<' || field.align == '^' ? Side::kRight : Side::kLeft));
}

// What follows the name in {name!r:*^8.2f}.
Field parse_brace_options(std::string_view rest) {
  const auto aligns = [](char mark) { return mark == '<' || mark == '>' || mark == '^'; };
  Field field;
  if (take(rest, '!')) field.type = take(rest, 'r') ? 'r' : take(rest, 's') ? 's' : '!';
  if (take(rest, ':')) {
    if (rest.size() > 1 && aligns(rest[1])) {
      field.fill = rest[0];
      rest.remove_prefix(1);
    }
    if (!rest.empty() && aligns(rest[0])) {
      field.align = rest[0];
      rest.remove_prefix(1);
    }
    take_sizes(rest, field);
    if (rest.size() == 1) field.type = std::exchange(rest, {})[0];
  }
  if (!rest.empty()) fail("the format option '{:.20}' is not supported", rest);
  return field;
}

}  // namespace

Text format_with_percent(const Text& pattern, const Value& values) {
  const List positional = values.is(Kind::kTuple) ? elements(values) : List{values};
  size_t used = 0;
  Text out;
  std::string_view rest = pattern.bytes();
  while (!rest.empty()) {
    const size_t begin = pattern.size() - rest.size();
    rest.remove_prefix(std::min(rest.find('%'), rest.size()));
    out.append(pattern, begin, pattern.size() - rest.size());
    if (!take(rest, '%')) break;
    if (take(rest, '%')) {
      out.append("%");
      continue;
    }
    const Value* value = used < positional.size() ? &positional[used] : nullptr;
    if (const size_t close = take(rest, '(') ? rest.find(')') : std::string::npos; close != std::string::npos) {
      value = values.find(Value::string(rest.substr(0, close)));
      rest.remove_prefix(close + 1);
    } else {
      ++used;
    }
    Field field{.align = take(rest, '-') ? '<' : '>'};
    take_sizes(rest, field);
    if (value == nullptr || rest.empty()) fail("a % format is incomplete, or lacks a value");
    field.type = rest[0];
    rest.remove_prefix(1);
    print_field(*value, field, out);
  }
  if (used < positional.size() && !values.is(Kind::kDict)) fail("a % format has more values than fields");
  return out;
}

Text format_with_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view source = pattern.bytes();
  size_t next_index = 0;
  Text out;
  for (size_t offset = 0; offset < source.size();) {
    const size_t brace = std::min(source.find_first_of("{}", offset), source.size());
    const bool doubled = brace + 1 < source.size() && source[brace + 1] == source[brace];
    out.append(pattern, offset, brace + (doubled ? 1 : 0));
    offset = brace + 2;
    if (doubled || brace == source.size()) continue;
    const size_t close = source.find('}', brace);
    if (close == brace || close == std::string::npos) fail("a format has a single '{}'", source[brace]);
    const std::string_view inside = source.substr(brace + 1, close - brace - 1);
    const std::string_view name = inside.substr(0, inside.find_first_of("!:"));
    std::string_view digits = name;
    const size_t index = name.empty() ? next_index++ : starts_with_digit(name) ? take_number(digits) : SIZE_MAX;
    const Value* value = arguments.find(digits.empty() ? index : SIZE_MAX, name);
    if (value == nullptr) fail("a format lacks a value for '{{{:.40}}}'", inside);
    spend_bytes(inside.size());
    print_field(*value, parse_brace_options(inside.substr(name.size())), out);
    offset = close + 1;
  }
  return out;
}

}  // namespace khipu::jinja
