#pragma once

#include <string>

#include "base/error.h"

namespace khipu {

// The message of the Error that `action` throws.
template <class Action>
std::string refusal(const Action& action) try {
  action();
  return "accepted";
} catch (const Error& error) {
  return error.what();
}

}  // namespace khipu
