#include "compute/ops/history.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {
namespace {

// `first` is the earliest token that the one at `last` reads.
const Track& history_track(const Shapes& shapes, int index, int first, int last) {
  const Track& track = shapes.track(index);
  if (track.heads != 1 || !track.values_in_keys || track.stride != 1 || track.retention.first_position(last) > first) {
    fail("a track does not keep the rows of the last {} tokens", last - first + 1);
  }
  return track;
}

}  // namespace

int result_width(const Pool& op, const Shapes& shapes) {
  const int halves = op.overlaps ? 2 : 1;
  const int tokens = checked_width("a pooled group", int64_t{op.group} * halves);
  const Track& track = history_track(shapes, op.track, 0, tokens - 1);
  if (track.key_type != TensorType::kF32) fail("rows are pooled only from F32");
  const int parts = halves * (op.gated ? 2 : 1);
  expect_multiple("the width of what is pooled", parts, track.key_width);
  expect_optional("the number of a group's biases", op.gated ? int64_t{op.group} * track.key_width / 2 : 0, op.biases);
  return track.key_width / parts;
}

int result_width(const Recall& op, const Shapes& shapes) { return history_track(shapes, op.track, 0, 1).key_width; }

}  // namespace khipu
