#include "compute/ops/shapes.h"

#include "base/error.h"

namespace khipu {

int Shapes::input(size_t index) const {
  if (index >= inputs_.size()) fail("an op needs {} inputs, and was given {}", index + 1, inputs_.size());
  return inputs_[index].width;
}

const Track& Shapes::track(int index) const {
  if (index < 0 || index >= std::ssize(tracks_)) fail("there is no track {}", index);
  return tracks_[index];
}

void expect_size(const char* what, int64_t expected, int64_t found) {
  if (expected != found) fail("the model's shapes do not fit together: {} should be {}, not {}", what, expected, found);
}

void expect_multiple(const char* what, int64_t unit, int64_t found) {
  if (unit <= 0 || found % unit != 0) {
    fail("the model's shapes do not fit together: {} is {}, not a multiple of {}", what, found, unit);
  }
}

void expect_optional(const char* what, int64_t expected, const std::vector<float>& values) {
  if (!values.empty()) expect_size(what, expected, std::ssize(values));
}

int checked_width(const char* what, int64_t width) {
  if (width < 1 || width > 1 << 26) fail("the model's shapes do not fit together: {} cannot be {}", what, width);
  return static_cast<int>(width);
}

void check_window(Window window) {
  if (window.kind == Window::Kind::kAll ? window.size != 0 : window.size < 1 || window.size > kMaxPosition + 1) {
    fail("an attention window cannot be {}", window.size);
  }
}

}  // namespace khipu
