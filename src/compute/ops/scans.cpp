#include "compute/ops/scans.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const Convolve& op, const Shapes& shapes) {
  if (op.taps < 1 || op.taps > Convolve::kMaxTaps) {
    fail("a convolution must be over 1 to {} tokens, not {}", Convolve::kMaxTaps, op.taps);
  }
  expect_size("a convolution's size", int64_t{op.taps} * shapes.input(0), std::ssize(op.weights));
  expect_optional("a convolution's bias length", shapes.input(0), op.bias);
  return shapes.input(0);
}

int result_width(const SelectiveScan& op, const Shapes& shapes) {
  expect_size("a scan's width", int64_t{op.heads} * op.head_width, shapes.input(0));
  expect_size("the number of a scan's steps", op.heads, shapes.input(1));
  expect_multiple("the number of a scan's heads", op.groups, op.heads);
  for (const int input : {2, 3})
    expect_size("the width of B and C", int64_t{op.groups} * op.state_width, shapes.input(input));
  if (std::ssize(op.decay) != op.heads) {
    expect_size("the number of a scan's decays", int64_t{op.heads} * op.state_width, std::ssize(op.decay));
  }
  expect_size("the number of a scan's skips", op.heads, std::ssize(op.skip));
  return shapes.input(0);
}

}  // namespace khipu
