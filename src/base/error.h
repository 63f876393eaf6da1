// Bad files and requests throw Error; `assert` is for our own bugs.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace khipu {

// The message is for the user: what was attempted, what was expected and found, and what to do about it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// The system's words for the current `errno`.
std::string errno_text();

}  // namespace khipu
