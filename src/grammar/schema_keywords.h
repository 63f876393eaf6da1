// The keywords of JSON Schema, and two schemas as one.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"

namespace khipu::grammar {

// Whether the keyword narrows what is valid, unlike a description or a name that the standard does not know.
bool is_assertion(std::string_view keyword);
bool is_enforced(std::string_view keyword);

// Throws if an enforced keyword's value is of the wrong kind. The other functions rely on that check.
void check_keywords(const Json& schema);

// The value of `type`, as a list.
Json listed_types(const Json& type);

// What is valid under both. Where they set a keyword to values that cannot be joined, `dropped` is told of it.
Json merged(const Json& first, const Json& second, const std::function<void(const std::string& keyword)>& dropped);

}  // namespace khipu::grammar
