#include "compute/plan.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "compute/ops/attention.h"
#include "compute/ops/channels.h"
#include "compute/ops/inputs.h"
#include "compute/ops/positions.h"
#include "compute/ops/products.h"

namespace khipu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Linear linear(int rows, int columns) { return {Matrix{.rows = rows, .columns = columns}}; }

TEST(Plan, OnlyWhatAStoreNeedsRunsForEveryToken) {
  PlanBuilder builder;
  const int track = builder.add_track({.heads = 1, .key_width = 2, .value_width = 3});
  const Value x = builder.add(Lookup{linear(10, 8).weight});
  builder.add(linear(99, 8), {x});
  const Value queries = builder.add(linear(4, 8), {x});
  const Value keys = builder.add(linear(2, 8), {x});
  builder.add(Store{track}, {keys, builder.add(linear(3, 8), {x})});
  const Value logits = builder.add(linear(10, 6), {builder.add(Attend{track}, {queries})});

  std::vector<std::pair<int, Rows>> found;
  const Plan plan = builder.finish(logits);
  for (const Node& node : plan.nodes) found.emplace_back(node.width, node.rows);
  using enum Rows;
  EXPECT_EQ(
      found,
      (decltype(found){
          {8, kAll}, {8, kOutputs}, {4, kOutputs}, {2, kAll}, {3, kAll}, {0, kAll}, {6, kOutputs}, {10, kOutputs}}));
}

TEST(Plan, TracksThatKeepRowsEquallyLongShareATable) {
  PlanBuilder builder;
  for (const int window : {0, 100, 0, 100, 7}) {
    builder.add_track({.heads = 2, .key_width = 8, .value_width = 4, .retention = Window::sliding(window)});
  }
  std::vector<std::pair<int, size_t>> found;
  for (const Table& table : builder.memory().tables) found.emplace_back(table.retention.size, table.row_bytes(0));
  EXPECT_EQ(found, (decltype(found){{0, 0}, {0, 0}, {0, 96}, {100, 96}, {7, 48}}));
}

TEST(Plan, RefusesShapesThatDoNotFit) {
  PlanBuilder builder;
  const Value x = builder.add(Lookup{linear(10, 8).weight});
  EXPECT_THAT([&] { builder.add(linear(4, 9), {x}); }, ThrowsMessage<Error>(HasSubstr("should be 8, not 9")));
  EXPECT_THROW(builder.add(Norm{.weight = {1, 1, 1}}, {x}), Error);
  EXPECT_THROW(builder.add(Rope{.head_width = 4}, {x, x}), Error);
  EXPECT_THROW(builder.add(Attend{builder.add_track({3, 4, 4})}, {x}), Error);
}

TEST(Plan, RefusesACacheTypeWhoseBlocksDoNotFitAHead) {
  PlanBuilder builder;
  EXPECT_THAT(
      [&] {
        builder.add_track({1, 80, 80, TensorType::kQ8_0});
      },
      ThrowsMessage<Error>(HasSubstr("head width of 80")));
  EXPECT_THROW(builder.add_track({1, 256, 256, TensorType::kF16, TensorType::kQ4_K}), Error);
}

}  // namespace
}  // namespace khipu
