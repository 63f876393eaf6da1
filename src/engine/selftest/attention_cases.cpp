#include <fmt/core.h>

#include "compute/ops/attention.h"
#include "compute/ops/channels.h"
#include "compute/ops/history.h"
#include "compute/ops/selection.h"
#include "engine/selftest/sketch.h"

namespace khipu {
namespace {

using enum TensorType;

// Past the first segment of rows.
constexpr int kLongTokens = 330;

int stored(Sketch& sketch, const Track& track) {
  const int index = sketch.add_track(track);
  std::vector<Value> rows = {sketch.input(track.heads * track.key_width)};
  if (!track.values_in_keys) rows.push_back(sketch.input(track.heads * track.value_width));
  sketch.add(Store{index}, rows);
  return index;
}

Value attention(Sketch& sketch, const Track& track, int heads, Attend op = {}, std::vector<Value> lists = {}) {
  op.track = stored(sketch, track);
  op.scale = 1 / std::sqrt(static_cast<float>(track.key_width));
  lists.insert(lists.begin(), sketch.input(heads * track.key_width));
  return sketch.add(op, lists);
}

Value selection(Sketch& sketch, Select op, int stride, int heads, std::vector<Value> inputs = {}) {
  constexpr int kWidth = 12;
  op.track = stored(sketch, {.heads = 1,
                             .key_width = kWidth,
                             .value_width = kWidth,
                             .values_in_keys = true,
                             .stride = stride,
                             .gathered = true});
  if (op.score == Select::Score::kWeighted) inputs.insert(inputs.begin(), sketch.input(heads));
  inputs.insert(inputs.begin(), sketch.input(heads * kWidth));
  return sketch.add(op, inputs);
}

// Each goes through the kernel in tiles if the type is F16, and through the plain one if it is F32.
void add_variants(std::vector<SketchCase>& cases, TensorType type) {
  const auto add = [&](const char* name, int tokens, const std::function<Value(Sketch&, Track)>& draw) {
    cases.push_back({fmt::format("attention, {}, {}", traits(type).name, name),
                     type == kF32 ? kFloatTolerance : kHalfTolerance,
                     [type, draw](Sketch& sketch) {
                       return draw(sketch, {2, 24, 40, type, type});
                     },
                     tokens});
  };
  add("long", 2 * kLongTokens, [](Sketch& sketch, const Track& track) { return attention(sketch, track, 2); });
  add("window, cap and sinks", kLongTokens, [](Sketch& sketch, Track track) {
    track.retention = Window::sliding(45);
    return attention(sketch, track, 6, {.window = track.retention, .soft_cap = 2, .sinks = sketch.floats(6)});
  });
  add("chunks and distances", 70, [](Sketch& sketch, const Track& track) {
    return attention(sketch, track, 4,
                     {.window = {Window::Kind::kChunked, 50},
                      .alibi_slopes = {0.5F, 0.1F, 0, 1},
                      .distance_biases = sketch.floats(4 * 9),
                      .earlier_only = true});
  });
  add("latent", 40, [](Sketch& sketch, const Track& track) {
    return attention(
        sketch, {.heads = 1, .key_width = 328, .value_width = 264, .key_type = track.key_type, .values_in_keys = true},
        19);
  });
  add("lists by head", kLongTokens, [](Sketch& sketch, Track track) {
    track.gathered = true;
    const Value lists =
        selection(sketch, {.score = Select::Score::kByHead, .count = 90, .block = 3, .newest = 2}, 1, 2);
    return attention(sketch, track, 4, {.gathering = Gathering{.lists = 2, .run = 3}}, {lists});
  });
  add("a window, then a list of strided rows", 70, [](Sketch& sketch, Track track) {
    track.gathered = true;
    Track recent = track;
    recent.retention = Window::sliding(9);
    track.stride = 3;
    const Value list = selection(sketch, {.count = 5}, 3, 11);
    return attention(sketch, track, 2, {.gathering = Gathering{.recent_track = stored(sketch, recent)}}, {list});
  });
}

void add_history_cases(std::vector<SketchCase>& cases) {
  const auto history = [](Sketch& sketch, TensorType type, int width) {
    return stored(sketch, {.heads = 1,
                           .key_width = width,
                           .value_width = width,
                           .key_type = type,
                           .retention = Window::sliding(8),
                           .values_in_keys = true});
  };
  cases.push_back({"pooling and recall", kFloatTolerance, [history](Sketch& sketch) {
                     return sketch.add(
                         Concat{}, {sketch.add(Pool{history(sketch, kF32, 44), 4, true, true, sketch.floats(4 * 22)}),
                                    sketch.add(Pool{history(sketch, kF32, 9), 3, false}),
                                    sketch.add(Recall{history(sketch, kBF16, 37)})});
                   }});
}

}  // namespace

void add_attention_cases(std::vector<SketchCase>& cases) {
  for (const TensorType type : {kF16, kF32}) add_variants(cases, type);
  // A block's levels span about four deviations, so 2^bits of them leave an error of about 1.2 / 2^bits. Keys and
  // values both add that.
  const std::pair<TensorType, double> types[] = {
      {kBF16, kHalfTolerance}, {kQ8_0, kEightBitTolerance}, {kQ5_0, 0.07}, {kQ5_1, 0.07}, {kQ4_0, 0.14}, {kQ4_1, 0.14},
      {kIQ4_NL, 0.14}};
  for (const auto& [type, tolerance] : types) {
    cases.push_back({fmt::format("attention, {}", traits(type).name), tolerance, [type = type](Sketch& sketch) {
                       return sketch.add(Concat{}, {attention(sketch, {2, 64, 96, type, type}, 2),
                                                    attention(sketch, {1, 32, 64, kF32, type}, 1)});
                     }});
  }
  cases.push_back({"selection, among candidates", kFloatTolerance,
                   [](Sketch& sketch) {
                     const Value candidates =
                         selection(sketch, {.score = Select::Score::kSummed, .count = 70, .block = 4}, 1, 3);
                     const Value list = selection(sketch, {.count = 7, .candidate_run = 4}, 1, 2, {candidates});
                     return attention(sketch, {.heads = 1, .key_width = 5, .value_width = 3, .gathered = true}, 1,
                                      {.gathering = Gathering{}}, {list});
                   },
                   kLongTokens});
  cases.push_back({"selection, of runs with a tail", kFloatTolerance,
                   [](Sketch& sketch) {
                     return attention(sketch, {.heads = 1, .key_width = 5, .value_width = 3, .gathered = true}, 1,
                                      {.gathering = Gathering{.run = 2, .tail = true}},
                                      {selection(sketch, {.count = 6}, 2, 2)});
                   },
                   2 * kLongTokens});
  cases.push_back({"attention, the widest heads", kHalfTolerance,
                   [](Sketch& sketch) {
                     return attention(sketch, {1, 512, 512}, 2);
                   },
                   /*tokens=*/12});
  add_history_cases(cases);
}

}  // namespace khipu
