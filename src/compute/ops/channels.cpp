#include "compute/ops/channels.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {
namespace {

int paired_width(const Shapes& shapes) {
  expect_multiple("the width of the first of two operands", shapes.input(1), shapes.input(0));
  return shapes.input(0);
}

}  // namespace

int result_width(const Add& /*op*/, const Shapes& shapes) { return paired_width(shapes); }

int result_width(const Multiply& /*op*/, const Shapes& shapes) { return paired_width(shapes); }

int result_width(const Affine& op, const Shapes& shapes) {
  if (op.scale.size() != 1) expect_optional("the number of scales", shapes.input(0), op.scale);
  if (op.shift.size() != 1) expect_optional("the number of shifts", shapes.input(0), op.shift);
  return shapes.input(0);
}

int result_width(const Activate& /*op*/, const Shapes& shapes) {
  if (shapes.inputs() > 1) expect_size("the width of what a gate multiplies", shapes.input(0), shapes.input(1));
  return shapes.input(0);
}

int result_width(const Norm& op, const Shapes& shapes) {
  expect_multiple("a norm's input width", op.run_width(), shapes.input(0));
  if (std::ssize(op.weight) != op.run_width()) expect_size("a norm's length", shapes.input(0), std::ssize(op.weight));
  expect_optional("a norm's bias length", std::ssize(op.weight), op.bias);
  return shapes.input(0);
}

int result_width(const Statistic& op, const Shapes& shapes) {
  checked_width("a statistic's input width", shapes.input(0));
  expect_multiple("a statistic's input width", op.parts, shapes.input(0));
  return op.parts;
}

int result_width(const Slice& op, const Shapes& shapes) {
  expect_multiple("the width of what is sliced", op.parts, shapes.input(0));
  const int part = shapes.input(0) / op.parts;
  if (op.first < 0 || op.count < 1 || op.count > part - op.first) {
    fail("the model's shapes do not fit together: {} channels from {} on are not within {}", op.count, op.first, part);
  }
  return op.count * op.parts;
}

int result_width(const Concat& op, const Shapes& shapes) {
  int64_t width = 0;
  for (size_t index = 0; index < shapes.inputs(); ++index) {
    expect_multiple("the width of what is joined", op.parts, shapes.input(index));
    width += shapes.input(index);
  }
  return checked_width("the joined width", width);
}

}  // namespace khipu
