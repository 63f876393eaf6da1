#include "compute/ops/attention.h"

#include "base/error.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"

namespace khipu {

namespace {

void check_gathering(const Gathering& gathering, const Track& track, const Shapes& shapes) {
  if (gathering.lists != 1) expect_size("the number of lists of rows", track.heads, gathering.lists);
  if (shapes.inputs() > 1) expect_multiple("the length of the lists", gathering.lists, shapes.input(1));
  checked_width("a run of listed rows", gathering.run);
  if (!gathering.recent_track) return;
  const Track& recent = shapes.track(*gathering.recent_track);
  expect_size("the recent rows' heads", track.heads, recent.heads);
  expect_size("the recent keys' bytes", track.key_bytes(), recent.key_bytes());
  expect_size("the recent values' bytes", track.value_bytes(), recent.value_bytes());
  if (!recent.gathered) fail("rows cannot be gathered from a track that is laid out for ranges");
}

}  // namespace

int result_width(const Store& op, const Shapes& shapes) {
  const Track& track = shapes.track(op.track);
  expect_size("the keys' width", int64_t{track.heads} * track.key_width, shapes.input(0));
  if (!track.values_in_keys)
    expect_size("the values' width", int64_t{track.heads} * track.value_width, shapes.input(1));
  return 0;
}

int result_width(const Attend& op, const Shapes& shapes) {
  const Track& track = shapes.track(op.track);
  expect_multiple("the queries' width", int64_t{track.heads} * track.key_width, shapes.input(0));
  const int heads = shapes.input(0) / track.key_width;
  expect_optional("the number of ALiBi slopes", heads, op.alibi_slopes);
  expect_optional("the number of attention sinks", heads, op.sinks);
  if (!op.distance_biases.empty()) {
    expect_multiple("the number of position biases", heads, std::ssize(op.distance_biases));
    if (op.distance_biases.size() / heads % 2 == 0) fail("position biases must reach equally far each way");
  }
  check_window(op.window);
  if (track.retention != Window{} && track.retention != op.window) {
    fail("a layer cannot read rows that are kept for a different window of {}", track.retention.size);
  }
  const bool uses_positions = op.window != Window{} || op.uses_distances();
  if (track.life == Track::Life::kSource && uses_positions) fail("cross attention has no positions");
  if (op.gathering) check_gathering(*op.gathering, track, shapes);
  if (op.gathering ? !track.gathered || uses_positions : track.stride > 1) {
    fail("strided rows must be gathered, and gathered rows have no distances");
  }
  return checked_width("attention's result width", int64_t{heads} * track.value_width);
}

}  // namespace khipu
