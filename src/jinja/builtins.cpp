// Arguments, and the global functions.
#include "jinja/builtins.h"

#include <ctime>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/printing.h"
#include "jinja/template.h"

namespace khipu::jinja {
namespace {

constexpr size_t kMaxRange = 100000;  // as in Jinja's sandbox

Value range(const Value&, const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.required(has_start ? 1 : 0, "stop").as_integer();
  const int64_t step = arguments.integer(2, "step", 1);
  if (step == 0) fail("a range's step cannot be zero");
  List numbers;
  for (int64_t number = has_start ? arguments.positional[0].as_integer() : 0;
       step > 0 ? number < stop : number > stop;) {
    if (numbers.size() == kMaxRange) fail("a range is longer than {}", kMaxRange);
    numbers.push_back(Value::integer(number));
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return Value(std::move(numbers));
}

// The arguments of Python's dict().
Dict collect_entries(const Arguments& arguments) {
  Dict entries;
  if (!arguments.positional.empty()) {
    const Value& source = arguments.positional[0];
    for (const Value& pair : elements(source.is(Kind::kDict) ? dict_items(source, Kind::kList) : source)) {
      if (pair.items().size() != 2) fail("expected pairs of a key and a value");
      set_entry(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [key, value] : arguments.named) set_entry(entries, key, value);
  return entries;
}

Value strftime_now(const Value&, const Arguments& arguments) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const Text& pattern = arguments.required(0, "format").text();
  char date[256];
  spend(sizeof date + pattern.size());
  const size_t size = std::strftime(date, sizeof date, pattern.bytes().c_str(), &local);
  return Value::string({date, size}, pattern.caller_ranges().empty() ? Origin::kTemplate : Origin::kCaller);
}

constexpr NamedBuiltin kGlobalFunctions[] = {
    {"dict", [](const Value&, const Arguments& arguments) { return Value(collect_entries(arguments)); }},
    {"namespace",
     [](const Value&, const Arguments& arguments) { return Value(collect_entries(arguments), Kind::kNamespace); }},
    {"raise_exception",
     [](const Value&, const Arguments& arguments) -> Value {
       throw Refusal(to_text(arguments.required(0, "message")).bytes());
     }},
    {"range", range},
    {"strftime_now", strftime_now},
};

}  // namespace

const Value* Arguments::find(size_t index, std::string_view name) const {
  if (index < positional.size()) return &positional[index];
  spend(named.size());
  for (const auto& entry : named) {
    if (entry.first.bytes() == name) return &entry.second;
  }
  return nullptr;
}

const Value& Arguments::required(size_t index, std::string_view name) const {
  const Value* found = find(index, name);
  if (found == nullptr) fail("the argument '{}' is missing", name);
  return *found;
}

Value Arguments::optional(size_t index, std::string_view name, const Value& fallback) const {
  const Value* found = find(index, name);
  return found != nullptr ? *found : fallback;
}

int64_t Arguments::integer(size_t index, std::string_view name, int64_t fallback) const {
  const Value given = optional(index, name);
  return given.is(Kind::kNone) ? fallback : given.as_integer();
}

std::optional<std::string_view> Arguments::string(size_t index, std::string_view name) const {
  const Value* found = find(index, name);
  if (found == nullptr || found->is(Kind::kNone)) return std::nullopt;
  return found->bytes();
}

Arguments Arguments::without_first(size_t count) const {
  spend(positional.size() + named.size());
  return {List(positional.begin() + std::min(count, positional.size()), positional.end()), named};
}

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& builtin : table) {
    if (builtin.name == name) return builtin.function;
  }
  return nullptr;
}

std::span<const NamedBuiltin> global_functions() { return kGlobalFunctions; }

Value dict_items(const Value& dict, Kind kind) {
  List pairs;
  for (const auto& [key, value] : dict.entries()) pairs.emplace_back(List{key, value}, Kind::kTuple);
  return Value(std::move(pairs), kind);
}

Value join(const List& items, const Text& separator) {
  Text text;
  for (const Value& item : items) {
    if (&item != items.data()) text.append(separator);
    print(item, text);
  }
  return Value(std::move(text));
}

}  // namespace khipu::jinja
