// Ops that one kernel does together. Which ops stand side by side can depend on drafts and adapters, so each is also
// done apart, and must give the same bits.
#include <fmt/core.h>

#include "compute/ops/attention.h"
#include "compute/ops/channels.h"
#include "compute/ops/positions.h"
#include "compute/ops/products.h"
#include "engine/selftest/sketch.h"

namespace khipu {
namespace {

using enum TensorType;

// It makes a difference in the last bit an error past every tolerance.
Value the_same(Sketch& sketch, Value together, Value apart) {
  const Value difference = sketch.add(Add{}, {together, sketch.add(Affine{{-1}}, {apart})});
  return sketch.add(Add{}, {together, sketch.add(Affine{{1e9F}}, {difference})});
}

// A copy, which no kernel joins with other work.
Value parted(Sketch& sketch, Value value) { return sketch.add(Slice{0, value.width}, {value}); }

// Inputs that no row work comes just before.
std::vector<Value> projections(Sketch& sketch, const std::vector<int>& widths) {
  const Value input = sketch.input(32);
  std::vector<Value> results;
  for (const int width : widths) results.push_back(sketch.add(Linear{sketch.matrix(kF32, width, 32)}, {input}));
  return results;
}

Value norms_and_sum(Sketch& sketch, int width) {
  const Norm first{Norm::Kind::kRms, 0.1F, sketch.floats(width)}, second{Norm::Kind::kRms, 0.2F, sketch.floats(width)};
  const Linear last{sketch.matrix(kF16, 5, width)};
  const std::vector<Value> inputs = projections(sketch, {width, width});
  const auto chain = [&](Value input) {
    const Value sum = sketch.add(Add{}, {inputs[1], sketch.add(first, {input})});
    return std::pair(sum, sketch.add(last, {sketch.add(second, {sum})}));
  };
  const auto [sum, product] = chain(inputs[0]);
  const auto [sum_apart, product_apart] = chain(parted(sketch, inputs[0]));
  return sketch.add(Concat{}, {the_same(sketch, sum, sum_apart), the_same(sketch, product, product_apart)});
}

Value wide_rounding(Sketch& sketch) {
  constexpr int kWidth = 8200;
  const Linear last{sketch.matrix(kF16, 5, kWidth)};
  const Value input = projections(sketch, {kWidth})[0], product = sketch.add(last, {input});
  return the_same(sketch, product, sketch.add(last, {parted(sketch, input)}));
}

Value gates(Sketch& sketch) {
  const Value input = sketch.input(64);
  std::vector<Value> results;
  for (const Activation activation : {Activation::kSilu, Activation::kGeluTanh, Activation::kClampedSwish}) {
    const auto linear = [&] { return Linear{sketch.matrix(kQ8_0, 43, 64), sketch.floats(43, 4)}; };
    const GatedLinear op{linear(), linear(), activation};
    const Value together = sketch.add(op, {input});
    const std::vector<Value> both = {sketch.add(op.gate, {input}), sketch.add(op.up, {input})};
    results.push_back(the_same(sketch, together, sketch.add(Activate{activation}, both)));
  }
  return sketch.add(Concat{}, results);
}

// With a product straight after attention, which then rounds its own result.
Value heads(Sketch& sketch, TensorType type, Rope::Pairing pairing) {
  constexpr int kWidth = 64, kHeads = 6, kKeyHeads = 2;
  const Value angles = sketch.add(RopeAngles{sketch.floats(20, 0.3F)});
  const Norm norm{Norm::Kind::kRms, 0.1F, sketch.floats(kWidth, 0.2F, 1)};
  const Linear last{sketch.matrix(kF16, 20, kHeads * kWidth)};
  const std::vector<Value> inputs = projections(sketch, {kHeads * kWidth, kKeyHeads * kWidth, kKeyHeads * kWidth});
  const auto attention = [&](Value raw_queries) {
    const auto turned = [&](Value raw) {
      return sketch.add(Rope{kWidth, pairing, 4}, {sketch.add(norm, {raw}), angles});
    };
    const Value queries = turned(raw_queries), keys = turned(inputs[1]);
    const int track = sketch.add_track({kKeyHeads, kWidth, kWidth, type, type});
    sketch.add(Store{track}, {keys, inputs[2]});
    return sketch.add(last, {sketch.add(Attend{.track = track, .scale = 0.1F}, {queries})});
  };
  const Value together = attention(inputs[0]);
  return the_same(sketch, together, attention(parted(sketch, inputs[0])));
}

}  // namespace

void add_fusion_cases(std::vector<SketchCase>& cases) {
  for (const int width : {300, 4102}) {
    cases.push_back({fmt::format("together, norms and a sum of {}", width), kHalfTolerance,
                     [width](Sketch& sketch) { return norms_and_sum(sketch, width); }, /*tokens=*/7});
  }
  cases.push_back({"together, a wide rounding", kHalfTolerance, wide_rounding, /*tokens=*/7});
  cases.push_back({"together, gates", kHalfTolerance, gates, /*tokens=*/12});
  cases.push_back({"together, heads of F16", kHalfTolerance,
                   [](Sketch& sketch) { return heads(sketch, kF16, Rope::Pairing::kHalves); }});
  cases.push_back({"together, heads of Q8_0", kEightBitTolerance,
                   [](Sketch& sketch) { return heads(sketch, kQ8_0, Rope::Pairing::kAdjacent); }, /*tokens=*/12});
}

}  // namespace khipu
