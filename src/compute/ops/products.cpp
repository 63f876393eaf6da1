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
  expect_multiple("the number of rows in the heads' matrices", op.heads, op.weight.rows);
  expect_size("the width of the heads", int64_t{op.heads} * op.weight.columns, shapes.input(0));
  return op.weight.rows;
}

}  // namespace khipu
