// Values to and from JSON.
#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"
#include "jinja/value.h"

namespace khipu::jinja {

// The options of Python's json.dumps.
struct JsonStyle {
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
  bool ascii = false;
  bool sort_keys = false;
};

Text to_json(const Value& value, const JsonStyle& style = {});

// Every string and key gets `origin`. `subject` names the text in an error.
Value from_json(std::string_view text, Origin origin, std::string_view subject, const JsonLimits& limits = {});

}  // namespace khipu::jinja
