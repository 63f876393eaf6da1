#include "compute/ops/products.h"

#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const Linear& op, const Shapes& shapes) {
  expect_size("a matrix's row length", shapes.input(0), op.weight.columns);
  expect_optional("a matrix's bias length", op.weight.rows, op.bias);
  return op.weight.rows;
}

int result_width(const GatedLinear& op, const Shapes& shapes) {
  expect_size("the up projection's width", result_width(op.gate, shapes), result_width(op.up, shapes));
  return op.up.weight.rows;
}

int result_width(const HeadLinear& op, const Shapes& shapes) {
  expect_multiple("the width of the heads", std::ssize(op.heads), shapes.input(0));
  for (const Matrix& head : op.heads) {
    expect_size("a head's input width", shapes.input(0) / std::ssize(op.heads), head.columns);
    expect_size("a head's output width", op.heads.front().rows, head.rows);
  }
  return checked_width("the width of the heads", std::ssize(op.heads) * op.heads.front().rows);
}

}  // namespace khipu
