#include "compute/ops/experts.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {
namespace {

void check_routing(const Routing& routing, int experts) {
  expect_multiple("the number of experts in the groups", routing.groups, experts);
  if (routing.groups_used < 1 || routing.groups_used > routing.groups) {
    fail("a token cannot use {} of {} groups of experts", routing.groups_used, routing.groups);
  }
  const int open = experts / routing.groups * routing.groups_used;
  if (routing.used < 1 || routing.used > open) fail("a token cannot use {} of {} experts", routing.used, open);
  expect_optional("the number of selection biases", experts, routing.selection_bias);
  expect_optional("the number of the experts' factors", experts, routing.factors);
  expect_multiple("the number of the tokens' experts", routing.used, std::ssize(routing.by_token));
  for (const int expert : routing.by_token) {
    if (expert < 0 || expert >= experts) fail("a token cannot be routed to expert {} of {}", expert, experts);
  }
}

}  // namespace

int result_width(const Experts& op, const Shapes& shapes) {
  expect_size("the number of router logits", std::ssize(op.experts), shapes.input(1));
  check_routing(op.routing, shapes.input(1));
  const Matrix& shape = op.experts.front().down.weight;
  for (const Experts::Expert& expert : op.experts) {
    if (op.gated) expect_size("an expert's inner width", shape.columns, result_width(expert.gate, shapes));
    expect_size("an expert's inner width", shape.columns, result_width(expert.up, shapes));
    expect_size("an expert's inner width", shape.columns, expert.down.weight.columns);
    expect_size("an expert's output width", shape.rows, expert.down.weight.rows);
    expect_optional("an expert's bias length", shape.rows, expert.down.bias);
  }
  return shape.rows;
}

}  // namespace khipu
