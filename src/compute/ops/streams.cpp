#include "compute/ops/streams.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const MixStreams& op, const Shapes& shapes) {
  expect_multiple("the width of the streams", op.streams, shapes.input(0));
  const int weights = shapes.inputs() > 1 ? shapes.input(1) : op.streams;
  expect_multiple("the number of the streams' weights", op.streams, weights);
  return checked_width("the width of the mixed streams",
                       int64_t{shapes.input(0) / op.streams} * (weights / op.streams));
}

int result_width(const Sinkhorn& op, const Shapes& shapes) {
  if (op.streams < 1 || op.streams > Sinkhorn::kMaxStreams || op.iterations < 1) {
    fail("{} streams cannot be balanced in {} iterations", op.streams, op.iterations);
  }
  expect_size("the number of the streams' logits", int64_t{op.streams} * op.streams, shapes.input(0));
  return shapes.input(0);
}

}  // namespace khipu
