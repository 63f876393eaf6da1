// The fields of a request. One that is missing or null has its default; one of the wrong type is an Error that names
// it.
#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "jinja/value.h"

namespace khipu::server {

class Fields {
 public:
  // Throws unless the value is an object or absent. `path` names it in errors, as in "messages[2]".
  Fields(jinja::Value object, std::string path);

  const jinja::Value& whole() const { return object_; }
  jinja::Value any(std::string_view name) const { return object_.field(name); }
  bool has(std::string_view name) const { return !any(name).is_absent(); }
  void require(std::string_view name) const;

  bool flag(std::string_view name, bool otherwise = false) const;
  std::string text(std::string_view name, std::string_view otherwise = {}) const;
  double number(std::string_view name, double otherwise, double lowest = -1e30, double highest = 1e30) const;
  // One that is too large for an int counts as the largest.
  int count(std::string_view name, int otherwise, int lowest = -1, int highest = INT32_MAX) const;
  jinja::List list(std::string_view name) const;
  // A string counts as a list of one.
  std::vector<std::string> texts(std::string_view name) const;
  Fields object(std::string_view name) const { return {any(name), path_to(name)}; }
  std::vector<Fields> objects(std::string_view name) const;

  std::string path_to(std::string_view name) const;
  // "`name` must be EXPECTED, not ...".
  [[noreturn]] void refuse(std::string_view name, std::string_view expected) const;

 private:
  jinja::Value object_;
  std::string path_;
};

// As JSON calls it: "an array", "the number 7".
std::string describe_json(const jinja::Value& value);

}  // namespace khipu::server
