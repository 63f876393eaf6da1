// What an op checks its inputs with, as it is added to a plan.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/track.h"

namespace khipu {

// The result of an op: `width` floats per row.
struct Value {
  int node = -1;
  int width = 0;
};

class Shapes {
 public:
  Shapes(std::span<const Value> inputs, std::span<const Track> tracks) : inputs_(inputs), tracks_(tracks) {}

  size_t inputs() const { return inputs_.size(); }
  int input(size_t index) const;  // its width
  const Track& track(int index) const;

 private:
  std::span<const Value> inputs_;
  std::span<const Track> tracks_;
};

// Each throws an Error that says `what` does not fit.
void expect_size(const char* what, int64_t expected, int64_t found);
void expect_multiple(const char* what, int64_t unit, int64_t found);
void expect_optional(const char* what, int64_t expected, const std::vector<float>& values);
// For a width that is worked out from others.
int checked_width(const char* what, int64_t width);
void check_window(Window window);

}  // namespace khipu
