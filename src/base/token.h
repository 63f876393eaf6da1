#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace khipu {

// An index into a model's vocabulary.
using Token = int32_t;

// How many tokens two texts share at their start.
inline int common_prefix(std::span<const Token> one, std::span<const Token> other) {
  return static_cast<int>(std::mismatch(one.begin(), one.end(), other.begin(), other.end()).first - one.begin());
}

}  // namespace khipu
