// Text as people save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace khipu {

// Without a byte order mark or carriage returns before line feeds, and, as in llama.cpp, without its last line feed.
std::string clean_text(std::string_view saved);
// Also refuses UTF-16, and warns of other text that is not UTF-8.
std::string read_text(const std::filesystem::path& path);

}  // namespace khipu
