#include "compute/ops/delta_rule.h"

#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const DeltaRule& op, const Shapes& shapes) {
  expect_multiple("the number of value heads", op.key_heads, op.value_heads);
  expect_size("the queries' width", int64_t{op.key_heads} * op.key_width, shapes.input(0));
  expect_size("the keys' width", shapes.input(0), shapes.input(1));
  expect_size("the values' width", int64_t{op.value_heads} * op.value_width, shapes.input(2));
  if (shapes.input(3) != op.value_heads) {
    expect_size("the number of decays", int64_t{op.value_heads} * op.key_width, shapes.input(3));
  }
  expect_size("the number of rates", op.value_heads, shapes.input(4));
  return shapes.input(2);
}

}  // namespace khipu
