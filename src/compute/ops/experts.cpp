#include "compute/ops/experts.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const Experts& op, const Shapes& shapes) {
  expect_size("the number of router logits", std::ssize(op.experts), shapes.input(1));
  if (op.used < 1 || op.used > shapes.input(1)) fail("a token cannot use {} of {} experts", op.used, shapes.input(1));
  const Experts::Expert& first = op.experts.front();
  for (const Experts::Expert& expert : op.experts) {
    for (const Matrix& matrix : {expert.gate, expert.up}) {
      expect_size("an expert's input width", shapes.input(0), matrix.columns);
      expect_size("an expert's inner width", first.down.columns, matrix.rows);
    }
    expect_size("an expert's inner width", first.down.columns, expert.down.columns);
    expect_size("an expert's output width", first.down.rows, expert.down.rows);
  }
  return first.down.rows;
}

}  // namespace khipu
