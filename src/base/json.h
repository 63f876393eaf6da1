// JSON from files and peers that we do not trust. Include <nlohmann/json.hpp> in the .cpp that reads the values.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/bytes.h"

namespace khipu {

// Objects keep their order, so finding a key takes time in proportion to the object: walk large ones with items().
using Json = nlohmann::ordered_json;

struct JsonLimits {
  size_t bytes = 256 * kMiB;
  size_t values = 16'000'000;  // a parsed value takes up to about 100 bytes
  size_t depth = 128;
};

// Takes linear time. A byte order mark is skipped. As in Python, a repeated key keeps its first place and its last
// value. Errors start with `source`.
Json parse_json(std::string_view text, std::string_view source, const JsonLimits& limits = {});

// Also takes NaN, Infinity and -Infinity, which Python writes.
Json read_json(const std::filesystem::path& path, const JsonLimits& limits = {});

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string quote_json(std::string_view text);

// What a string between two `mark`s has in place of the character, as Python writes it. Empty if it needs no escape.
std::string json_escape(char32_t code, char mark = '"');

}  // namespace khipu
