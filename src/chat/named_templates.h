// The chat formats that llama.cpp knows by name, for files that have no template or a wrong one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace khipu {

// Its Jinja text.
std::optional<std::string> named_template(std::string_view name);

// With commas between them.
std::string template_names();

}  // namespace khipu
