// The types that a tool's schema allows. They decide what a value is where a format writes it as bare text.
#pragma once

#include <string>

#include "jinja/value.h"

namespace khipu {

// The `function` of the tool with this name in a request's list. Undefined if there is none.
jinja::Value find_function(const jinja::Value& tools, std::string_view name);

class ArgumentTypes {
 public:
  explicit ArgumentTypes(const jinja::Value& schema) : root_(schema) { add(schema); }

  ArgumentTypes of_property(std::string_view name) const;
  ArgumentTypes of_items() const;

  bool names(std::string_view type) const;
  bool is_only_text() const;
  // Text stays text if it may be, unless it spells a value of another type that is named too.
  std::string json_of(std::string_view text) const;

 private:
  template <class Pick>
  ArgumentTypes of_part(const Pick& pick) const;
  void add(const jinja::Value& schema);

  jinja::Value root_;
  jinja::List choices_;
};

}  // namespace khipu
