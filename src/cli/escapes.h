#pragma once

#include <string>
#include <string_view>

namespace khipu {

// \n \r \t \' \" \\ and \xHH, as llama.cpp reads them in text on the command line. Any other backslash stays.
std::string resolve_escapes(std::string_view text);

}  // namespace khipu
