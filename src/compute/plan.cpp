#include "compute/plan.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace khipu {
namespace {

void check_cache_type(const char* what, TensorType type, int width) {
  const TypeTraits& known = traits(type);
  if (std::ranges::find(kCacheTypes, type) == std::end(kCacheTypes)) {
    fail("{} cannot be stored as {}; use f32, f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl", what, known.name);
  }
  if (width % known.block_values != 0) {
    fail("{} cannot be stored as {}: its blocks of {} do not divide this model's head width of {}; use f16", what,
         known.name, known.block_values, width);
  }
}

// Checks an op's inputs, and gives the width of its result.
struct ResultWidth {
  const std::vector<Value>& inputs;
  const std::vector<Track>& tracks;

  int input(size_t index) const { return inputs.at(index).width; }

  static void expect(const char* what, int64_t expected, int64_t found) {
    if (expected != found)
      fail("the model's shapes do not fit together: {} should be {}, not {}", what, expected, found);
  }
  static void expect_multiple(const char* what, int64_t unit, int64_t found) {
    if (unit <= 0 || found % unit != 0) {
      fail("the model's shapes do not fit together: {} is {}, not a multiple of {}", what, found, unit);
    }
  }
  static void expect_optional(const char* what, size_t expected, const std::vector<float>& vector) {
    if (!vector.empty()) expect(what, static_cast<int64_t>(expected), std::ssize(vector));
  }

  int operator()(const Lookup& op) const { return op.table.columns; }
  int operator()(const Add& /*op*/) const {
    expect("the width of a sum's second term", input(0), input(1));
    return input(0);
  }
  int operator()(const Norm& op) const {
    expect_multiple("a norm's input width", std::ssize(op.weight), input(0));
    expect_optional("a norm's bias length", op.weight.size(), op.bias);
    return input(0);
  }
  int operator()(const Linear& op) const {
    expect("a matrix's row length", input(0), op.weight.columns);
    expect_optional("a matrix's bias length", op.weight.rows, op.bias);
    return op.weight.rows;
  }
  int operator()(const Activate& /*op*/) const { return input(0); }
  int operator()(const GatedLinear& op) const {
    expect("the up projection's width", (*this)(op.gate), (*this)(op.up));
    return op.up.weight.rows;
  }
  int operator()(const Experts& op) const {
    expect("the number of router logits", std::ssize(op.experts), input(1));
    if (op.used < 1 || op.used > input(1)) fail("a token cannot use {} of {} experts", op.used, input(1));
    const Experts::Expert& first = op.experts.front();
    for (const Experts::Expert& expert : op.experts) {
      for (const Matrix& matrix : {expert.gate, expert.up}) {
        expect("an expert's input width", input(0), matrix.columns);
        expect("an expert's inner width", first.down.columns, matrix.rows);
      }
      expect("an expert's inner width", first.down.columns, expert.down.columns);
      expect("an expert's output width", first.down.rows, expert.down.rows);
    }
    return first.down.rows;
  }
  int operator()(const RopeAngles& op) const { return static_cast<int>(2 * op.frequencies.size()); }
  int operator()(const Rope& op) const {
    expect_multiple("the width of the rotated heads", op.head_width, input(0));
    if (input(1) > op.head_width) fail("RoPE cannot rotate {} channels of a head of {}", input(1), op.head_width);
    return input(0);
  }
  int operator()(const ScaleByPosition& op) const {
    if (op.period < 1) fail("the period of the query scale must be positive, not {}", op.period);
    return input(0);
  }
  int operator()(const Store& op) const {
    const Track& track = tracks.at(op.track);
    expect("the keys' width", int64_t{track.heads} * track.key_width, input(0));
    expect("the values' width", int64_t{track.heads} * track.value_width, input(1));
    return 0;
  }
  int operator()(const Attend& op) const {
    const Track& track = tracks.at(op.track);
    expect_multiple("the queries' width", int64_t{track.heads} * track.key_width, input(0));
    const int heads = input(0) / track.key_width;
    expect_optional("the number of ALiBi slopes", heads, op.alibi_slopes);
    if (op.window < 0) fail("an attention window cannot be {}", op.window);
    return heads * track.value_width;
  }
  int operator()(const SelectOutputs& /*op*/) const { return input(0); }
};

enum class Need { kNone, kOutputs, kAll };

std::vector<Need> rows_needed(const std::vector<Node>& nodes, Value output) {
  std::vector<Need> needs(nodes.size(), Need::kNone);
  needs.at(output.node) = Need::kOutputs;
  for (size_t index = nodes.size(); index-- > 0;) {
    if (std::holds_alternative<Store>(nodes[index].op)) needs[index] = Need::kAll;
    for (const Value& input : nodes[index].inputs) needs[input.node] = std::max(needs[input.node], needs[index]);
  }
  return needs;
}

}  // namespace

size_t Plan::track_offset(int track) const {
  size_t offset = 0;
  for (int earlier = 0; earlier < track; ++earlier) offset += tracks[earlier].page_bytes();
  return offset;
}

int PlanBuilder::add_track(const Track& track) {
  if (track.heads < 1 || track.key_width < 1 || track.value_width < 1) {
    fail("attention cannot have {} key heads of width {} with values of width {}", track.heads, track.key_width,
         track.value_width);
  }
  check_cache_type("keys", track.key_type, track.key_width);
  check_cache_type("values", track.value_type, track.value_width);
  plan_.tracks.push_back(track);
  return static_cast<int>(plan_.tracks.size()) - 1;
}

Value PlanBuilder::add(Op op, std::initializer_list<Value> inputs) {
  Node node{std::move(op), inputs};
  const int width = node.width = std::visit(ResultWidth{node.inputs, plan_.tracks}, node.op);
  plan_.nodes.push_back(std::move(node));
  return {static_cast<int>(plan_.nodes.size()) - 1, width};
}

Plan PlanBuilder::finish(Value output) && {
  const std::vector<Need> needs = rows_needed(plan_.nodes, output);
  Plan plan{.tracks = std::move(plan_.tracks)};
  const auto append = [&](Node node) {
    plan.nodes.push_back(std::move(node));
    return static_cast<int>(plan.nodes.size()) - 1;
  };
  std::vector<int> new_index(needs.size());
  std::map<int, int> selections;  // a node for all rows -> the node for its output rows
  const auto for_rows = [&](Rows rows, Value value) -> Value {
    const int index = new_index[value.node];
    if (plan.nodes[index].rows == rows) return {index, value.width};
    if (!selections.contains(index)) {
      selections[index] = append({SelectOutputs{}, {{index, value.width}}, value.width, Rows::kOutputs});
    }
    return {selections[index], value.width};
  };
  for (size_t index = 0; index < needs.size(); ++index) {
    if (needs[index] == Need::kNone) continue;
    Node& node = plan_.nodes[index];
    node.rows = needs[index] == Need::kAll ? Rows::kAll : Rows::kOutputs;
    for (Value& input : node.inputs) input = for_rows(node.rows, input);
    new_index[index] = append(std::move(node));
  }
  if (for_rows(Rows::kOutputs, output).node != std::ssize(plan.nodes) - 1) fail("a plan must end with its output");
  return plan;
}

}  // namespace khipu
