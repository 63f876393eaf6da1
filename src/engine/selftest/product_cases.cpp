#include <fmt/core.h>

#include "compute/ops/channels.h"
#include "compute/ops/experts.h"
#include "compute/ops/inputs.h"
#include "engine/selftest/sketch.h"

namespace khipu {
namespace {

using enum TensorType;

Linear linear(Sketch& sketch, TensorType type, int rows, int columns) {
  return {sketch.matrix(type, rows, columns), sketch.floats(rows)};
}

// The input is small enough that the activation is not saturated.
Value experts(Sketch& sketch, Experts op, TensorType type, int count) {
  constexpr int kWidth = 96, kInner = 32;
  for (int expert = 0; expert < count; ++expert) {
    op.experts.push_back({linear(sketch, type, kInner, kWidth),
                          linear(sketch, type == kQ8_0 ? kF16 : type, kInner, kWidth),
                          linear(sketch, type, 40, kInner)});
  }
  return sketch.add(op, {sketch.input(kWidth, 0.5F), sketch.input(count)});
}

void add_expert_cases(std::vector<SketchCase>& cases) {
  cases.push_back({"experts, few", kHalfTolerance,
                   [](Sketch& sketch) { return experts(sketch, {.routing = {.used = 2}, .limit = 1}, kQ8_0, 3); }});
  cases.push_back({"experts, in groups", kHalfTolerance, [](Sketch& sketch) {
                     const Routing routing{Routing::Scores::kSigmoid, 3, true, sketch.floats(20, 0.2F),
                                           sketch.floats(20),         5, 2};
                     return experts(sketch, {.routing = routing, .activation = Activation::kClampedSwish}, kMXFP4, 20);
                   }});
  cases.push_back({"experts, by token", kHalfTolerance, [](Sketch& sketch) {
                     Routing routing{.scores = Routing::Scores::kRootSoftplus, .used = 2, .renormalise = false};
                     for (int index = 0; index < 2 * sketch.tokens(); ++index)
                       routing.by_token.push_back(index * 3 % 7);
                     return experts(sketch, {.routing = routing, .gated = false, .weighs_input = true}, kF32, 7);
                   }});
}

}  // namespace

void add_product_cases(std::vector<SketchCase>& cases) {
  for (const TypeTraits& type : kTensorTypes) {
    // Several segments, of which the last is short and ends inside a step if the type allows.
    const int columns = 512 + std::max(type.block_values, 27);
    cases.push_back({fmt::format("product, {}", type.name), type.type == kF32 ? kFloatTolerance : kHalfTolerance,
                     [&type, columns](Sketch& sketch) {
                       return sketch.add(linear(sketch, type.type, 70, columns), {sketch.input(columns)});
                     },
                     /*tokens=*/56, /*chunks=*/{2, 20}});
    cases.push_back({fmt::format("lookup, {}", type.name), kFloatTolerance,
                     [&type, columns](Sketch& sketch) {
                       return sketch.add(
                           Lookup{.table = sketch.matrix(type.type, sketch.tokens(), columns), .factor = 3});
                     },
                     /*tokens=*/5});
  }
  // These go round the rings of shared memory.
  for (const TensorType type : {kQ4_K, kQ8_0}) {
    cases.push_back({fmt::format("product, {}, large", traits(type).name), kHalfTolerance,
                     [type](Sketch& sketch) {
                       constexpr int kColumns = 33 * 256;
                       return sketch.add(linear(sketch, type, 130, kColumns), {sketch.input(kColumns)});
                     },
                     /*tokens=*/52, /*chunks=*/{2, 48}});
  }
  cases.push_back({"product, of values past 16 bits", kHalfTolerance,
                   [](Sketch& sketch) { return sketch.add(linear(sketch, kF16, 16, 64), {sketch.input(64, 1e9F)}); }});
  cases.push_back(
      {"products, of one input", kHalfTolerance, [](Sketch& sketch) {
         const Value input = sketch.input(256, 0.3F);
         std::vector<Value> results;
         for (const TensorType type : {kQ4_0, kF32, kQ4_0, kQ6_K}) {
           results.push_back(sketch.add(linear(sketch, type, 7 + 9 * static_cast<int>(results.size()), 256), {input}));
         }
         results.push_back(sketch.add(
             GatedLinear{linear(sketch, kQ4_0, 33, 256), linear(sketch, kQ5_K, 33, 256), Activation::kGeluTanh, 2},
             {input}));
         return sketch.add(Concat{}, results);
       }});
  cases.push_back({"products, by head", kHalfTolerance, [](Sketch& sketch) {
                     HeadLinear op;
                     for (int head = 0; head < 3; ++head) op.heads.push_back(sketch.matrix(kQ8_0, 19, 160));
                     return sketch.add(op, {sketch.input(3 * 160)});
                   }});
  add_expert_cases(cases);
}

}  // namespace khipu
