// Filters on strings and numbers.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/json.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

Value as_string(const Value& subject, const Arguments&) {
  return subject.is(Kind::kString) ? subject : Value(to_text(subject));
}

Value with_default(const Value& subject, const Arguments& arguments) {
  const bool missing = subject.is(Kind::kUndefined) || (arguments.flag(1, "boolean") && !subject.truthy());
  return missing ? arguments.optional(0, "default_value", Value::string("")) : subject;
}

Value trim(const Value& subject, const Arguments& arguments) {
  const Text text = to_text(subject);
  const auto [begin, end] = strip_range(text.bytes(), Side::kBoth, arguments.string(0, "chars"));
  return subject.is_markup() ? Value::markup(text.part(begin, end)) : Value(text.part(begin, end));
}

template <Case kWanted>
Value in_case(const Value& subject, const Arguments&) {
  return Value(change_case(to_text(subject), kWanted));
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  return Value(replace(to_text(subject), to_text(arguments.required(0, "old")).bytes(),
                       to_text(arguments.required(1, "new")), arguments.integer(2, "count", -1)));
}

// A string as it is, or a number of spaces.
Text indentation(const Value& width) {
  return width.is(Kind::kString) ? width.text() : pad(Text(), width.as_integer(), " ", Side::kLeft);
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Text margin = indentation(arguments.optional(0, "width", Value::integer(4)));
  const bool first = arguments.flag(1, "first");
  const bool blank = arguments.flag(2, "blank");
  Text text = to_text(subject);
  text.append("\n");  // so that a last, empty line is one too
  const std::vector<Text> lines = split_lines(text, /*keep_ends=*/false);
  Text result;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (index > 0) result.append("\n");
    if (index == 0 ? first : blank || !lines[index].empty()) result.append(margin);
    result.append(lines[index]);
  }
  return Value(std::move(result));
}

Value truncate(const Value& subject, const Arguments& arguments) {
  const int64_t limit = std::clamp<int64_t>(arguments.integer(0, "length", 255), 0, INT32_MAX);
  if (static_cast<int64_t>(length(subject)) - limit <= arguments.integer(3, "leeway", 5)) return subject;
  const Value ending = arguments.optional(2, "end", Value::string("..."));
  const auto kept = limit - static_cast<int64_t>(length(ending));
  Text text = slice(subject, Value::none(), Value::integer(kept), Value::none()).text();
  if (!arguments.flag(1, "killwords")) text = split(text, " ", 1, Side::kRight).front();
  text.append(ending.text());
  return Value(std::move(text));
}

Value word_count(const Value& subject, const Arguments&) {
  const Text text = to_text(subject);
  int64_t words = 0;
  bool in_word = false;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, bytes] = character_at(text.bytes(), offset);
    const bool was_in_word = std::exchange(in_word, is_letter(code) || is_digit(code) || code == '_');
    if (in_word && !was_in_word) ++words;
    offset += bytes;
  }
  return Value::integer(words);
}

Value format(const Value& subject, const Arguments& arguments) {
  const Value values = arguments.named.empty() ? Value(arguments.positional, Kind::kTuple) : Value(arguments.named);
  return Value(format_with_percent(to_text(subject), values));
}

Value escape(const Value& subject, const Arguments&) {
  return subject.is_markup() ? subject : Value::markup(escape_html(to_text(subject)));
}

// The parameters are those of transformers' filter, not of Jinja's.
Value tojson(const Value& subject, const Arguments& arguments) {
  JsonStyle style{.ascii = arguments.flag(0, "ensure_ascii"), .sort_keys = arguments.flag(3, "sort_keys")};
  if (const Value width = arguments.optional(1, "indent"); !width.is(Kind::kNone)) {
    style.indent = indentation(width);
    style.item_separator = Text(",");
  }
  if (const Value separators = arguments.optional(2, "separators"); !separators.is(Kind::kNone)) {
    style.item_separator = item(separators, Value::integer(0)).text();
    style.key_separator = item(separators, Value::integer(1)).text();
  }
  return Value(to_json(subject, style));
}

Value parse(const Value& subject, const Arguments&) {
  const Origin origin = subject.text().caller_ranges().empty() ? Origin::kTemplate : Origin::kCaller;
  return from_json(subject.bytes(), origin, "the text given to from_json");
}

// Nothing unless the whole string, less white space, is one number.
template <class Number, class... Base>
std::optional<Number> read_number(const Value& subject, Base... base) {
  if (subject.is(Kind::kUndefined)) fail("cannot make a number of {}", subject.describe());
  if (!subject.is(Kind::kString)) return std::nullopt;
  spend_bytes(subject.text().size());
  const auto [begin, end] = strip_range(subject.bytes(), Side::kBoth);
  const char* first = subject.bytes().data() + begin;
  const char* last = subject.bytes().data() + end;
  Number number{};
  const auto [stop, error] = std::from_chars(first + (first != last && *first == '+' ? 1 : 0), last, number, base...);
  return error == std::errc() && stop == last ? std::optional(number) : std::nullopt;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const std::optional<double> number = subject.is_number() ? subject.as_real() : read_number<double>(subject);
  return number ? Value::real(*number) : arguments.optional(0, "default", Value::real(0));
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  if (subject.is_integral()) return Value::integer(subject.as_integer());
  const auto base = static_cast<int>(std::clamp<int64_t>(arguments.integer(1, "base", 10), 2, 36));
  if (const auto whole = read_number<int64_t>(subject, base)) return Value::integer(*whole);
  const std::optional<double> number = subject.is_number() ? subject.as_real() : read_number<double>(subject);
  if (!number || !std::isfinite(*number)) return arguments.optional(0, "default", Value::integer(0));
  return Value::integer(truncate_to_integer(*number));
}

Value round(const Value& subject, const Arguments& arguments) {
  const auto digits = static_cast<int>(std::clamp<int64_t>(arguments.integer(0, "precision", 0), -300, 300));
  const std::string_view method = arguments.string(1, "method").value_or("common");
  const double scale = std::pow(10.0, digits);
  const double scaled = subject.as_real() * scale;
  if (method != "common") return Value::real((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale);
  if (digits < 0) return Value::real(std::nearbyint(scaled) / scale);
  if (subject.is_integral()) return subject;
  // Printing rounds the exact value, as Python does; scaling would round it twice.
  return to_float(Value::string(fmt::format("{:.{}f}", subject.as_real(), digits)), {});
}

Value absolute(const Value& subject, const Arguments&) {
  return apply(Operator::kMultiply, subject, Value::integer(std::signbit(subject.as_real()) ? -1 : 1));
}

Value center(const Value& subject, const Arguments& arguments) {
  return Value(pad(to_text(subject), arguments.integer(0, "width", 80), " ", Side::kBoth));
}

constexpr NamedBuiltin kFilters[] = {
    {"abs", absolute},
    {"capitalize", in_case<Case::kCapitalized>},
    {"center", center},
    {"d", with_default},
    {"default", with_default},
    {"e", escape},
    {"escape", escape},
    {"float", to_float},
    {"format", format},
    {"from_json", parse},
    {"indent", indent},
    {"int", to_integer},
    {"lower", in_case<Case::kLower>},
    {"replace", replace_filter},
    {"round", round},
    {"safe", [](const Value& subject, const Arguments&) { return Value::markup(to_text(subject)); }},
    {"string", as_string},
    {"title", in_case<Case::kWords>},
    {"tojson", tojson},
    {"trim", trim},
    {"truncate", truncate},
    {"upper", in_case<Case::kUpper>},
    {"wordcount", word_count},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin found = find_builtin(kFilters, name);
  return found != nullptr ? found : find_sequence_filter(name);
}

}  // namespace khipu::jinja
