#include "server/fields.h"

#include <algorithm>
#include <cmath>

namespace khipu::server {

using jinja::Kind;
using jinja::Value;

std::string describe_json(const Value& value) {
  if (value.is_absent()) return "null";
  if (value.is(Kind::kBool)) return value.truthy() ? "true" : "false";
  if (value.is_number()) return fmt::format("the number {}", value.as_real());
  if (value.is(Kind::kString)) return fmt::format("the string \"{:.40}\"", value.bytes());
  return value.is(Kind::kDict) ? "an object" : "an array";
}

Fields::Fields(Value object, std::string path) : object_(std::move(object)), path_(std::move(path)) {
  if (object_.is(Kind::kDict) || (object_.is_absent() && !path_.empty())) return;
  fail("{} must be an object, not {}", path_.empty() ? "the request's body" : "`" + path_ + "`",
       describe_json(object_));
}

std::string Fields::path_to(std::string_view name) const {
  return path_.empty() ? std::string(name) : fmt::format("{}.{}", path_, name);
}

void Fields::refuse(std::string_view name, std::string_view expected) const {
  fail("`{}` must be {}, not {}", path_to(name), expected, describe_json(any(name)));
}

void Fields::require(std::string_view name) const {
  if (!has(name)) fail("`{}` is required", path_to(name));
}

bool Fields::flag(std::string_view name, bool otherwise) const {
  if (!has(name)) return otherwise;
  if (!any(name).is(Kind::kBool)) refuse(name, "true or false");
  return any(name).truthy();
}

std::string Fields::text(std::string_view name, std::string_view otherwise) const {
  if (!has(name)) return std::string(otherwise);
  if (!any(name).is(Kind::kString)) refuse(name, "a string");
  return any(name).bytes();
}

double Fields::number(std::string_view name, double otherwise, double lowest, double highest) const {
  if (!has(name)) return otherwise;
  if (!any(name).is_number() || any(name).is(Kind::kBool)) refuse(name, "a number");
  const double value = any(name).as_real();
  if (value < lowest) refuse(name, fmt::format("at least {}", lowest));
  if (value > highest) refuse(name, fmt::format("at most {}", highest));
  return value;
}

int Fields::count(std::string_view name, int otherwise, int lowest, int highest) const {
  const double value = number(name, otherwise, lowest, highest == INT32_MAX ? INFINITY : highest);
  if (value != std::floor(value)) refuse(name, "a whole number");
  return static_cast<int>(std::min<double>(value, INT32_MAX));
}

jinja::List Fields::list(std::string_view name) const {
  if (!has(name)) return {};
  if (!any(name).is(Kind::kList)) refuse(name, "an array");
  return any(name).items();
}

std::vector<std::string> Fields::texts(std::string_view name) const {
  if (any(name).is(Kind::kString)) return {text(name)};
  if (has(name) && !any(name).is(Kind::kList)) refuse(name, "a string or an array of strings");
  std::vector<std::string> texts;
  for (const Value& item : list(name)) {
    if (!item.is(Kind::kString)) fail("`{}` must hold strings, not {}", path_to(name), describe_json(item));
    texts.push_back(item.bytes());
  }
  return texts;
}

std::vector<Fields> Fields::objects(std::string_view name) const {
  std::vector<Fields> objects;
  for (const Value& item : list(name)) objects.emplace_back(item, fmt::format("{}[{}]", path_to(name), objects.size()));
  return objects;
}

}  // namespace khipu::server
