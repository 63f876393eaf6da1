// Filters on lists and mappings.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

// `path` is none, an index, or names and indexes joined by dots.
Value follow(Value value, const Value& path) {
  if (path.is(Kind::kNone)) return value;
  if (!path.is(Kind::kString)) return item(value, path);
  for (const Text& part : split(path.text(), ".", -1, Side::kLeft)) {
    const bool index =
        !part.empty() && part.size() < 10 && part.bytes().find_first_not_of("0123456789") == std::string::npos;
    value = item(value, index ? Value::integer(std::stoi(part.bytes())) : Value(part));
  }
  return value;
}

List follow_each(const Value& subject, const Value& path) {
  List items = elements(subject);
  for (Value& element : items) element = follow(element, path);
  return items;
}

// Pairs of what an item is compared by, and the item.
Dict with_keys(const Value& subject, const Value& path, bool case_sensitive) {
  Dict keyed;
  for (Value& element : elements(subject)) {
    Value key = follow(element, path);
    if (!case_sensitive && key.is(Kind::kString)) key = Value(change_case(key.text(), Case::kLower));
    keyed.emplace_back(std::move(key), std::move(element));
  }
  return keyed;
}

Value sorted(Dict keyed, bool descending) {
  std::stable_sort(keyed.begin(), keyed.end(), [descending](const auto& one, const auto& other) {
    return descending ? less(other.first, one.first) : less(one.first, other.first);
  });
  List items;
  for (auto& entry : keyed) items.push_back(std::move(entry.second));
  return Value(std::move(items));
}

Value sort(const Value& subject, const Arguments& arguments) {
  return sorted(with_keys(subject, arguments.optional(2, "attribute"), arguments.flag(1, "case_sensitive")),
                arguments.flag(0, "reverse"));
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const Value position = Value::integer(arguments.string(1, "by") == "value" ? 1 : 0);
  return sorted(with_keys(dict_items(subject, Kind::kList), position, arguments.flag(0, "case_sensitive")),
                arguments.flag(2, "reverse"));
}

template <bool kGreatest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const Dict keyed = with_keys(subject, arguments.optional(1, "attribute"), arguments.flag(0, "case_sensitive"));
  const auto best = std::min_element(keyed.begin(), keyed.end(), [](const auto& one, const auto& other) {
    return kGreatest ? less(other.first, one.first) : less(one.first, other.first);
  });
  return best == keyed.end() ? Value() : best->second;
}

Value unique(const Value& subject, const Arguments& arguments) {
  Dict seen;
  List items;
  for (auto& [key, element] :
       with_keys(subject, arguments.optional(1, "attribute"), arguments.flag(0, "case_sensitive"))) {
    set_entry(seen, key, {});
    if (seen.size() > items.size()) items.push_back(std::move(element));
  }
  return Value(std::move(items), Kind::kGenerator);
}

Builtin named_builtin(Builtin (*find)(std::string_view), const Value& name, std::string_view what) {
  const Builtin found = find(name.bytes());
  if (found == nullptr) fail("the {} '{:.80}' is not supported", what, name.bytes());
  return found;
}

Value map(const Value& subject, const Arguments& arguments) {
  const Recursion recursion;
  List items = subject.truthy() ? elements(subject) : List();
  const Arguments rest = arguments.without_first(1);
  for (Value& element : items) {
    if (arguments.positional.empty()) {
      element = follow(element, arguments.required(0, "attribute"));
      const Value fallback = arguments.optional(0, "default");
      if (element.is(Kind::kUndefined) && !fallback.is(Kind::kNone)) element = fallback;
    } else {
      element = named_builtin(find_filter, arguments.positional[0], "filter")(element, rest);
    }
  }
  return Value(std::move(items), Kind::kGenerator);
}

template <bool kKeep, bool kByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  const size_t test_index = kByAttribute ? 1 : 0;
  const Value path = kByAttribute ? arguments.required(0, "attribute") : Value::none();
  const Arguments rest = arguments.without_first(test_index + 1);
  List items;
  for (Value& element : subject.truthy() ? elements(subject) : List()) {
    Value verdict = follow(element, path);
    if (test_index < arguments.positional.size()) {
      verdict = named_builtin(find_test, arguments.positional[test_index], "test")(verdict, rest);
    }
    if (verdict.truthy() == kKeep) items.push_back(std::move(element));
  }
  return Value(std::move(items), Kind::kGenerator);
}

template <int kIndex>
Value element_at(const Value& subject, const Arguments&) {
  return item(subject.is_list_like() ? subject : Value(elements(subject)), Value::integer(kIndex));
}

Value reverse(const Value& subject, const Arguments&) {
  const Value sequence = subject.is(Kind::kString) ? subject : Value(elements(subject), Kind::kGenerator);
  return slice(sequence, Value::none(), Value::none(), Value::integer(-1));
}

Value sum(const Value& subject, const Arguments& arguments) {
  Value total = arguments.optional(1, "start", Value::integer(0));
  for (const Value& term : follow_each(subject, arguments.optional(0, "attribute"))) {
    total = apply(Operator::kAdd, total, term);
  }
  return total;
}

Value batch(const Value& subject, const Arguments& arguments) {
  const auto size = static_cast<size_t>(std::max<int64_t>(1, arguments.required(0, "linecount").as_integer()));
  const Value filler = arguments.optional(1, "fill_with");
  List batches;
  List current;
  for (Value& element : elements(subject)) {
    current.push_back(std::move(element));
    if (current.size() == size) batches.emplace_back(std::exchange(current, {}));
  }
  if (!current.empty()) {
    if (!filler.is(Kind::kNone)) {
      spend(size);
      current.resize(size, filler);
    }
    batches.emplace_back(std::move(current));
  }
  return Value(std::move(batches), Kind::kGenerator);
}

Value join_filter(const Value& subject, const Arguments& arguments) {
  return join(follow_each(subject, arguments.optional(1, "attribute")), to_text(arguments.optional(0, "d", Value())));
}

Value items_filter(const Value& subject, const Arguments&) {
  return subject.is(Kind::kUndefined) ? Value(List(), Kind::kGenerator) : dict_items(subject, Kind::kGenerator);
}

Value count(const Value& subject, const Arguments&) { return Value::integer(static_cast<int64_t>(length(subject))); }

constexpr NamedBuiltin kFilters[] = {
    {"batch", batch},
    {"count", count},
    {"dictsort", dictsort},
    {"first", element_at<0>},
    {"items", items_filter},
    {"join", join_filter},
    {"last", element_at<-1>},
    {"length", count},
    {"list", [](const Value& subject, const Arguments&) { return Value(elements(subject)); }},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace khipu::jinja
