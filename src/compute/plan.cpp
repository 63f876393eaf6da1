#include "compute/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "compute/ops/experts.h"
#include "compute/ops/inputs.h"
#include "compute/rotation.h"

namespace khipu {
namespace {

// A hundred times the largest model's.
constexpr size_t kMaxStateBytes = size_t{32} << 30;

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

int table_for(const Track& track, std::vector<Table>& tables) {
  if (track.life != Track::Life::kSequence) return track.life == Track::Life::kStep ? kStepTable : kSourceTable;
  for (int index = kFirstSequenceTable; index < std::ssize(tables); ++index) {
    if (tables[index].retention == track.retention) return index;
  }
  tables.push_back({track.retention});
  return static_cast<int>(tables.size()) - 1;
}

bool writes_memory(const Op& op) {
  return op_if<Store>(op) != nullptr || op_if<Convolve>(op) != nullptr || op_if<SelectiveScan>(op) != nullptr ||
         op_if<DeltaRule>(op) != nullptr;
}

enum class Need { kNone, kOutputs, kAll };

std::vector<Need> rows_needed(const std::vector<Node>& nodes, Value output, size_t first, size_t end) {
  std::vector<Need> needs(nodes.size(), Need::kNone);
  needs.at(output.node) = Need::kOutputs;
  for (size_t index = nodes.size(); index-- > 0;) {
    if (index >= first && index < end && writes_memory(nodes[index].op)) needs[index] = Need::kAll;
    for (const Value& input : nodes[index].inputs) needs[input.node] = std::max(needs[input.node], needs[index]);
  }
  return needs;
}

void note_inputs(Plan& plan) {
  for (const Node& node : plan.nodes) {
    if (op_if<Given>(node.op) != nullptr) plan.input_width = node.width;
    const auto* experts = op_if<Experts>(node.op);
    if (experts != nullptr && !experts->routing.by_token.empty()) {
      plan.known_tokens =
          std::min(plan.known_tokens, static_cast<int>(experts->routing.by_token.size()) / experts->routing.used);
    }
    const auto* ngrams = op_if<NgramLookup>(node.op);
    if (ngrams != nullptr && !ngrams->classes.empty()) {
      plan.known_tokens = std::min(plan.known_tokens, static_cast<int>(ngrams->classes.size()));
    }
    const Lookup* lookup = op_if<Lookup>(node.op);
    if (lookup == nullptr || lookup->key == Lookup::Key::kSegment) continue;
    if (lookup->key == Lookup::Key::kInput) plan.input_width = node.width;
    int& known = lookup->key == Lookup::Key::kPosition ? plan.known_positions : plan.known_tokens;
    if (!lookup->optional) known = std::min(known, lookup->table.rows);
  }
}

bool can_shift(const Plan& plan) {
  return plan.known_positions > kMaxPosition && std::ranges::all_of(plan.nodes, [&](const Node& node) {
           return op_if<Store>(node.op) == nullptr || key_rotation(plan.nodes, node).can_shift;
         });
}

}  // namespace

int PlanBuilder::add_track(Track track) {
  if (track.heads < 1 || track.key_width < 1 || track.value_width < 1 ||
      (track.values_in_keys && track.value_width > track.key_width)) {
    fail("attention cannot have {} key heads of width {} with values of width {}", track.heads, track.key_width,
         track.value_width);
  }
  if (track.stride < 1) fail("a row cannot stand for {} tokens", track.stride);
  check_window(track.retention);
  check_cache_type("keys", track.key_type, track.key_width);
  if (!track.values_in_keys) check_cache_type("values", track.value_type, track.value_width);
  track.table = table_for(track, memory_.tables);
  Table& table = memory_.tables[track.table];
  track.page_offset = track.table == kStepTable ? 0 : table.page_bytes;
  // Whole cache lines, as a plain track's 64 rows always are.
  const size_t page_bytes = round_up<size_t>(track.page_bytes(), 64);
  table.page_bytes = std::max(table.page_bytes, track.page_offset + page_bytes);
  if (track.stride > 1) table.strided.push_back({track.stride, track.page_bytes() / track.page_rows(), page_bytes});
  tracks_.push_back(track);
  return static_cast<int>(tracks_.size()) - 1;
}

size_t PlanBuilder::add_state(size_t floats) {
  const size_t offset = memory_.state_bytes / sizeof(float);
  if (floats > kMaxStateBytes / sizeof(float) - offset) {
    fail("the model's recurrent state would take over {} for each sequence", format_bytes(kMaxStateBytes));
  }
  // Whole cache lines, so that threads on neighbouring states do not share one.
  memory_.state_bytes += round_up<size_t>(floats * sizeof(float), 64);
  return offset;
}

Value PlanBuilder::append(Op&& op, const std::vector<Value>& inputs, int width) {
  nodes_.push_back({std::move(op), inputs, width});
  return {static_cast<int>(nodes_.size()) - 1, width};
}

Plan PlanBuilder::finish(Value output, Value hidden) {
  Plan plan = cut(output, hidden, 0, nodes_.size());
  nodes_.clear();
  return plan;
}

Plan PlanBuilder::cut(Value output, Value hidden, size_t first, size_t end) {
  const std::vector<Need> needs = rows_needed(nodes_, output, first, end);
  if (needs.at(hidden.node) == Need::kNone) fail("a plan's output must depend on its hidden states");
  Plan plan{.tracks = tracks_};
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
      selections[index] =
          append({std::make_shared<const SelectOutputs>(), {{index, value.width}}, value.width, Rows::kOutputs});
    }
    return {selections[index], value.width};
  };
  for (size_t index = 0; index < needs.size(); ++index) {
    if (needs[index] == Need::kNone) continue;
    Node node = nodes_[index];
    node.rows = needs[index] == Need::kAll ? Rows::kAll : Rows::kOutputs;
    for (Value& input : node.inputs) input = for_rows(node.rows, input);
    new_index[index] = append(std::move(node));
  }
  plan.hidden = for_rows(Rows::kOutputs, hidden).node;
  plan.output = for_rows(Rows::kOutputs, output).node;
  note_inputs(plan);
  plan.allows_gaps = !memory_.has_strides();
  memory_.can_shift &= plan.allows_gaps && can_shift(plan);
  return plan;
}

}  // namespace khipu
