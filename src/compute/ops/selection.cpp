#include "compute/ops/selection.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

int result_width(const Select& op, const Shapes& shapes) {
  const Track& track = shapes.track(op.track);
  if (track.heads != 1 || !track.gathered || traits(track.key_type).quantised() || track.retention != Window{}) {
    fail("an index must keep one key of floats for every row");
  }
  expect_multiple("the index queries' width", track.key_width, shapes.input(0));
  const int heads = shapes.input(0) / track.key_width;
  const bool weighted = op.score == Select::Score::kWeighted;
  if (weighted) expect_size("the number of the index's weights", heads, shapes.input(1));
  expect_size("the number of a selection's inputs", 1 + (weighted ? 1 : 0) + (op.candidate_run > 0 ? 1 : 0),
              static_cast<int64_t>(shapes.inputs()));
  if (op.count < 1 || op.count > Select::kMaxCount || op.newest < 0 || op.newest > op.count) {
    fail("attention cannot select {} blocks of rows, with the newest {} among them", op.count, op.newest);
  }
  checked_width("a block of rows", op.block);
  if (op.block > 1 && (op.candidate_run > 0 || track.first_row > 0)) fail("blocks must start at the first row");
  return checked_width("the length of the lists", int64_t{op.count} * (op.score == Select::Score::kByHead ? heads : 1));
}

}  // namespace khipu
