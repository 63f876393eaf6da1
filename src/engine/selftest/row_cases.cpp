#include "compute/ops/channels.h"
#include "compute/ops/delta_rule.h"
#include "compute/ops/inputs.h"
#include "compute/ops/positions.h"
#include "compute/ops/scans.h"
#include "compute/ops/streams.h"
#include "engine/selftest/sketch.h"

namespace khipu {
namespace {

using Results = std::vector<Value>;

Results arithmetic(Sketch& sketch) {
  const Value input = sketch.input(630);
  return {sketch.add(Add{}, {input, sketch.input(630)}), sketch.add(Multiply{}, {input, sketch.input(9)}),
          sketch.add(Affine{sketch.floats(630), {2}}, {input}), sketch.add(Affine{{}, sketch.floats(630)}, {input}),
          sketch.add(Concat{3}, {sketch.add(Slice{5, 7, 3}, {input}), sketch.input(6)})};
}

Results activations(Sketch& sketch) {
  Results results;
  for (int kind = 0; kind <= static_cast<int>(Activation::kClampedSwish); ++kind) {
    results.push_back(sketch.add(Activate{static_cast<Activation>(kind)}, {sketch.input(20)}));
    results.push_back(sketch.add(Activate{static_cast<Activation>(kind)}, {sketch.input(20), sketch.input(20, 5)}));
  }
  return results;
}

Results norms(Sketch& sketch) {
  const Value input = sketch.input(2 * 1050, 2, 1);
  Results results = {sketch.add(Norm{Norm::Kind::kRms, 0.1F, sketch.floats(1050)}, {input}),
                     sketch.add(Norm{Norm::Kind::kLayer, 0.1F, sketch.floats(2100), sketch.floats(2100), 35}, {input})};
  for (int kind = 0; kind <= static_cast<int>(Statistic::Kind::kInverseRootMeanSquare); ++kind) {
    for (const int parts : {1, 21})
      results.push_back(sketch.add(Statistic{static_cast<Statistic::Kind>(kind), 4.5F, parts}, {input}));
  }
  return results;
}

Results streams(Sketch& sketch) {
  const Value weights = sketch.add(Sinkhorn{3, 4, 0.01F}, {sketch.input(9)});
  return {weights, sketch.add(MixStreams{3}, {sketch.input(21), weights}),
          sketch.add(MixStreams{3}, {sketch.input(21)})};
}

Results positions(Sketch& sketch) {
  const Value angles = sketch.add(RopeAngles{{1, 0.3F, 1e-4F}, 1.5F, 1000000});
  return {sketch.add(Rope{10, Rope::Pairing::kHalves, 3}, {sketch.input(30), angles}),
          sketch.add(Rope{6, Rope::Pairing::kAdjacent}, {sketch.input(18), angles}),
          sketch.add(ScaleByPosition{0.5F, 4, 1}, {sketch.input(7)})};
}

Results ngrams(Sketch& sketch) {
  return {sketch.add(NgramLookup{.table = sketch.matrix(TensorType::kQ4_0, 30, 64),
                                 .heads = {{0, 13}, {13, 17}},
                                 .multipliers = {3, 1001, 77},
                                 .boundary = 4})};
}

template <class Kind>
Value with_state(Sketch& sketch, Kind op, const std::vector<Value>& inputs) {
  op.state = sketch.add_state(op.state_floats());
  return sketch.add(op, inputs);
}

Results convolutions(Sketch& sketch) {
  return {with_state(sketch, Convolve{4, sketch.floats(4 * 133), sketch.floats(133), Activation::kSilu},
                     {sketch.input(133)}),
          with_state(sketch, Convolve{1, sketch.floats(5)}, {sketch.input(5)}),
          with_state(sketch, Convolve{11, sketch.floats(11 * 5)}, {sketch.input(5)})};
}

Results scans(Sketch& sketch) {
  const auto scan = [&](int heads, int head_width, int groups, int width, int decays) {
    return with_state(
        sketch,
        SelectiveScan{heads, head_width, groups, width, sketch.floats(heads * decays, 0.1F, -1), sketch.floats(heads)},
        {sketch.input(heads * head_width), sketch.input(heads, 0.02F, 0.2F), sketch.input(groups * width),
         sketch.input(groups * width)});
  };
  return {scan(4, 19, 2, 21, 1), scan(37, 1, 1, 5, 5), scan(2, 3, 1, 128, 1), scan(1, 2, 1, 130, 1)};
}

Results delta_rules(Sketch& sketch) {
  const auto rule = [&](DeltaRule op, int decays) {
    const int keys = op.key_heads * op.key_width;
    return with_state(sketch, op,
                      {sketch.input(keys), sketch.input(keys, 1 / std::sqrt(static_cast<float>(op.key_width))),
                       sketch.input(op.value_heads * op.value_width),
                       sketch.input(op.value_heads * decays, 0.05F, -0.3F), sketch.input(op.value_heads, 0.1F, 0.5F)});
  };
  return {rule({2, 4, 13, 19}, 1), rule({2, 4, 256, 3, DeltaRule::Sharing::kTiled}, 256), rule({1, 1, 128, 3}, 1)};
}

}  // namespace

void add_row_cases(std::vector<SketchCase>& cases) {
  const std::pair<const char*, Results (*)(Sketch&)> all[] = {{"arithmetic", arithmetic},
                                                              {"activations", activations},
                                                              {"norms", norms},
                                                              {"streams", streams},
                                                              {"positions", positions},
                                                              {"n-grams", ngrams},
                                                              {"convolutions", convolutions},
                                                              {"scans", scans},
                                                              {"delta rules", delta_rules}};
  for (const auto& [name, draw] : all) {
    cases.push_back({name, kFloatTolerance,
                     [draw = draw](Sketch& sketch) { return sketch.add(Concat{}, draw(sketch)); }, /*tokens=*/20});
  }
}

}  // namespace khipu
