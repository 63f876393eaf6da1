// Python's methods of strings, lists and dicts.
#include <algorithm>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

Value list_of(std::vector<Text> parts, Kind kind = Kind::kList) {
  List items;
  for (Text& part : parts) items.emplace_back(std::move(part));
  return Value(std::move(items), kind);
}

// The part of a string between the optional arguments `start` and `end`, which follow the first.
Value window(const Value& subject, const Arguments& arguments) {
  if (arguments.positional.size() < 2) return subject;
  return slice(subject, arguments.positional[1], arguments.optional(2, "end"), Value::none());
}

template <Side kSide>
Value strip(const Value& subject, const Arguments& arguments) {
  const auto [begin, end] = strip_range(subject.bytes(), kSide, arguments.string(0, "chars"));
  return Value(subject.text().part(begin, end));
}

template <Side kSide>
Value split_method(const Value& subject, const Arguments& arguments) {
  return list_of(split(subject.text(), arguments.string(0, "sep"), arguments.integer(1, "maxsplit", -1), kSide));
}

template <Side kSide>
Value partition(const Value& subject, const Arguments& arguments) {
  const Text& separator = arguments.required(0, "sep").text();
  std::vector<Text> parts = split(subject.text(), separator.bytes(), 1, kSide);
  if (parts.size() == 2) {
    parts.insert(parts.begin() + 1, subject.text().part(parts[0].size(), parts[0].size() + separator.size()));
  } else {
    parts.insert(kSide == Side::kLeft ? parts.end() : parts.begin(), 2, Text());
  }
  return list_of(std::move(parts), Kind::kTuple);
}

bool has_at(Side side, const Value& subject, const Value& affix) {
  spend_bytes(affix.text().size());
  return side == Side::kLeft ? subject.bytes().starts_with(affix.bytes()) : subject.bytes().ends_with(affix.bytes());
}

template <Side kSide>
Value has_affix(const Value& subject, const Arguments& arguments) {
  const Value text = window(subject, arguments);
  const Value& wanted = arguments.required(0, "affix");
  const List choices = wanted.is_list_like() ? elements(wanted) : List{wanted};
  return Value::boolean(
      std::any_of(choices.begin(), choices.end(), [&](const Value& affix) { return has_at(kSide, text, affix); }));
}

template <Side kSide>
Value remove_affix(const Value& subject, const Arguments& arguments) {
  const Value& affix = arguments.required(0, "affix");
  if (!has_at(kSide, subject, affix)) return subject;
  const size_t begin = kSide == Side::kLeft ? affix.text().size() : 0;
  return Value(subject.text().part(begin, begin + subject.text().size() - affix.text().size()));
}

template <Side kSide, bool kMustExist>
Value find(const Value& subject, const Arguments& arguments) {
  const Value text = window(subject, arguments);
  const std::string_view needle = arguments.required(0, "sub").bytes();
  const size_t found = kSide == Side::kLeft ? find_first(text.bytes(), needle) : find_last(text.bytes(), needle);
  if (found == std::string::npos) {
    if (kMustExist) fail("the string does not contain '{:.80}'", needle);
    return Value::integer(-1);
  }
  const Value skipped = slice(subject, Value::none(), arguments.optional(1, "start", Value::integer(0)), Value::none());
  const size_t before = arguments.optional(1, "start").is(Kind::kNone) ? 0 : length(skipped);
  return Value::integer(
      static_cast<int64_t>(before + count_characters(std::string_view(text.bytes()).substr(0, found))));
}

Value count_parts(const Value& subject, const Arguments& arguments) {
  const size_t parts =
      split(window(subject, arguments).text(), arguments.required(0, "sub").bytes(), -1, Side::kLeft).size();
  return Value::integer(static_cast<int64_t>(parts) - 1);
}

template <Case kWanted>
Value in_case(const Value& subject, const Arguments&) {
  return Value(change_case(subject.text(), kWanted));
}

template <Side kSide>
Value justify(const Value& subject, const Arguments& arguments) {
  const int64_t width = arguments.required(0, "width").as_integer();
  const std::string_view fill = arguments.string(1, "fillchar").value_or(" ");
  if (count_characters(fill) != 1) fail("the filling must be one character");
  return Value(pad(subject.text(), width, fill, kSide));
}

Value zero_fill(const Value& subject, const Arguments& arguments) {
  const Text& text = subject.text();
  const size_t sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(0, arguments.required(0, "width").as_integer()) - static_cast<int64_t>(sign);
  Text result = text.part(0, sign);
  result.append(pad(text.part(sign, text.size()), width, "0", Side::kLeft));
  return Value(std::move(result));
}

size_t count_where(const Value& subject, bool (*holds)(char32_t)) {
  size_t count = 0;
  for (size_t offset = 0; offset < subject.text().size();) {
    const Character character = character_at(subject.bytes(), offset);
    if (holds(character.code)) ++count;
    offset += character.bytes;
  }
  return count;
}

bool is_letter_or_digit(char32_t code) { return is_letter(code) || is_digit(code); }

template <bool (*kHolds)(char32_t)>
Value consists_of(const Value& subject, const Arguments&) {
  return Value::boolean(subject.truthy() && count_where(subject, kHolds) == length(subject));
}

template <bool (*kWanted)(char32_t), bool (*kOpposite)(char32_t)>
Value has_case(const Value& subject, const Arguments&) {
  return Value::boolean(count_where(subject, kWanted) > 0 && count_where(subject, kOpposite) == 0);
}

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", in_case<Case::kCapitalized>},
    {"center", justify<Side::kBoth>},
    {"count", count_parts},
    {"endswith", has_affix<Side::kRight>},
    {"find", find<Side::kLeft, false>},
    {"format", [](const Value& subject,
                  const Arguments& arguments) { return Value(format_with_braces(subject.text(), arguments)); }},
    {"index", find<Side::kLeft, true>},
    {"isalnum", consists_of<is_letter_or_digit>},
    {"isalpha", consists_of<is_letter>},
    {"isdigit", consists_of<is_digit>},
    {"islower", has_case<is_lower, is_upper>},
    {"isspace", consists_of<is_space>},
    {"isupper", has_case<is_upper, is_lower>},
    {"join",
     [](const Value& subject, const Arguments& arguments) {
       return join(elements(arguments.required(0, "iterable")), subject.text());
     }},
    {"ljust", justify<Side::kRight>},
    {"lower", in_case<Case::kLower>},
    {"lstrip", strip<Side::kLeft>},
    {"partition", partition<Side::kLeft>},
    {"removeprefix", remove_affix<Side::kLeft>},
    {"removesuffix", remove_affix<Side::kRight>},
    {"replace",
     [](const Value& subject, const Arguments& arguments) { return find_filter("replace")(subject, arguments); }},
    {"rfind", find<Side::kRight, false>},
    {"rindex", find<Side::kRight, true>},
    {"rjust", justify<Side::kLeft>},
    {"rpartition", partition<Side::kRight>},
    {"rsplit", split_method<Side::kRight>},
    {"rstrip", strip<Side::kRight>},
    {"split", split_method<Side::kLeft>},
    {"splitlines",
     [](const Value& subject, const Arguments& arguments) {
       return list_of(split_lines(subject.text(), arguments.flag(0, "keepends")));
     }},
    {"startswith", has_affix<Side::kLeft>},
    {"strip", strip<Side::kBoth>},
    {"title", in_case<Case::kTitle>},
    {"upper", in_case<Case::kUpper>},
    {"zfill", zero_fill},
};

Value append(const Value& subject, const Arguments& arguments) {
  subject.shared_items().push_back(arguments.required(0, "object"));
  return Value::none();
}

Value pop(const Value& subject, const Arguments& arguments) {
  List& items = subject.shared_items();
  const auto count = static_cast<int64_t>(items.size());
  const int64_t index = arguments.integer(0, "index", -1);
  if (index < -count || index >= count) fail("cannot pop item {} from a list of {}", index, count);
  spend(count);
  const auto position = items.begin() + (index < 0 ? index + count : index);
  Value popped = std::move(*position);
  items.erase(position);
  return popped;
}

Value count_items(const Value& subject, const Arguments& arguments) {
  return Value::integer(std::count_if(subject.items().begin(), subject.items().end(), [&](const Value& element) {
    return equal(element, arguments.required(0, "value"));
  }));
}

Value index_of(const Value& subject, const Arguments& arguments) {
  for (const Value& element : subject.items()) {
    if (equal(element, arguments.required(0, "value"))) return Value::integer(&element - subject.items().data());
  }
  fail("the list does not contain that value");
}

// transformers forbids append and pop. llama.cpp allows them, so templates in GGUF files use them.
constexpr NamedBuiltin kListMethods[] = {{"append", append}, {"count", count_items}, {"index", index_of}, {"pop", pop}};

Value get(const Value& subject, const Arguments& arguments) {
  const Value* found = subject.find(arguments.required(0, "key"));
  return found != nullptr ? *found : arguments.optional(1, "default");
}

Value values(const Value& subject, const Arguments&) {
  List items;
  for (const auto& entry : subject.entries()) items.push_back(entry.second);
  return Value(std::move(items));
}

constexpr NamedBuiltin kDictMethods[] = {
    {"copy", [](const Value& subject, const Arguments&) { return subject; }},
    {"get", get},
    {"items", [](const Value& subject, const Arguments&) { return dict_items(subject, Kind::kList); }},
    {"keys", [](const Value& subject, const Arguments&) { return Value(elements(subject)); }},
    {"values", values},
};

Value cycle(const Value& loop, const Arguments& arguments) {
  const size_t choices = std::max<size_t>(1, arguments.positional.size());
  return arguments.required(loop.items()[1].as_integer() % choices, "items");
}

}  // namespace

Builtin find_method(Kind receiver, std::string_view name) {
  if (receiver == Kind::kDict) return find_builtin(kDictMethods, name);
  if (receiver == Kind::kString) return find_builtin(kStringMethods, name);
  if (receiver == Kind::kList || receiver == Kind::kTuple) return find_builtin(kListMethods, name);
  return receiver == Kind::kLoop && name == "cycle" ? cycle : nullptr;
}

}  // namespace khipu::jinja
