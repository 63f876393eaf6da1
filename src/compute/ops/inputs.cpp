#include "compute/ops/inputs.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const Lookup& op, const Shapes& /*shapes*/) { return op.table.columns; }

int result_width(const NgramLookup& op, const Shapes& /*shapes*/) {
  expect_multiple("the number of n-gram heads", std::ssize(op.multipliers) - 1, std::ssize(op.heads));
  const auto rows = static_cast<uint64_t>(op.table.rows);
  for (const NgramLookup::Head& head : op.heads) {
    if (head.rows == 0 || head.rows > rows || head.first_row > rows - head.rows) {
      fail("an n-gram head cannot have {} rows from {} on, in a table of {}", head.rows, head.first_row, rows);
    }
  }
  return checked_width("the width of the n-grams' rows", std::ssize(op.heads) * op.table.columns);
}

int result_width(const Given& op, const Shapes& /*shapes*/) { return op.width; }

}  // namespace khipu
