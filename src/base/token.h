#pragma once

#include <cstdint>

namespace khipu {

// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace khipu
