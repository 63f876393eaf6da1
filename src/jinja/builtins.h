// The filters, tests, methods and global functions, found by name.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "jinja/value.h"

namespace khipu::jinja {

struct Arguments {
  List positional;
  Dict named;

  // The argument at `index`, or else the one called `name`.
  const Value* find(size_t index, std::string_view name) const;
  const Value& required(size_t index, std::string_view name) const;
  Value optional(size_t index, std::string_view name, const Value& fallback = Value::none()) const;
  bool flag(size_t index, std::string_view name) const { return optional(index, name).truthy(); }
  int64_t integer(size_t index, std::string_view name, int64_t fallback) const;
  // Nothing if it is left out, or none.
  std::optional<std::string_view> string(size_t index, std::string_view name) const;
  Arguments without_first(size_t count) const;
};

// `subject` is what is filtered, tested, or stands before the dot. A global function has none.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Each gives null for an unknown name.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(Kind receiver, std::string_view name);

std::span<const NamedBuiltin> global_functions();

// Shared by the filters and the methods.
Value dict_items(const Value& dict, Kind kind);
Value join(const List& items, const Text& separator);

}  // namespace khipu::jinja
