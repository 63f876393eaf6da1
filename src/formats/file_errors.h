// What the readers of both formats say about a file that they cannot use.
#pragma once

#include <span>
#include <string_view>

#include "formats/tensor_type.h"

namespace khipu {

[[noreturn]] void fail_damaged(std::string_view source, std::string_view cause);

// For a file that does not start as `format` does. Says what it is instead, if that is one of the usual accidents.
[[noreturn]] void fail_wrong_format(std::string_view source, std::string_view format, std::span<const std::byte> bytes);

// `values` in rows of `columns`. Throws, naming the tensor, if there are none or a count does not fit an int.
Matrix checked_matrix(Matrix matrix, int64_t values, int64_t columns, std::string_view source, std::string_view name);

}  // namespace khipu
