// Flags that take several values, as llama-bench's do: "1,2", "1-4", "0-512+128", "1-64*2", or the flag repeated.
#pragma once

#include <deque>

#include "cli/flags.h"

namespace khipu {

// The items of a list, with its ranges written out.
std::vector<std::string> expand_ranges(std::string_view text);

// Runs through every combination of the values of some flags.
class Sweep {
 public:
  explicit Sweep(Flags& flags) : flags_(flags) {}

  // Makes a declared flag take several values. Those added later vary faster. Without `ranges`, "1-2" is just text.
  void add(std::string_view name, bool ranges = true);

  // Calls `visit` once for each combination, after giving its values to the flags' own setters.
  void run(const std::function<void()>& visit) const { run_from(0, visit); }

 private:
  struct Axis {
    Flags::Setter set;
    std::vector<std::string> values;
  };

  void run_from(size_t axis, const std::function<void()>& visit) const;

  Flags& flags_;
  std::deque<Axis> axes_;
};

}  // namespace khipu
