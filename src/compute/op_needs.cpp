#include "compute/op_needs.h"

#include "compute/ops/attention.h"
#include "compute/ops/delta_rule.h"
#include "compute/ops/experts.h"
#include "compute/ops/history.h"
#include "compute/ops/inputs.h"
#include "compute/ops/scans.h"
#include "compute/ops/selection.h"

namespace khipu {
namespace {

OpNeeds needs(const Linear& op) { return {.multiplied = {op.weight}}; }
OpNeeds needs(const GatedLinear& op) { return {.multiplied = {op.gate.weight, op.up.weight}}; }
OpNeeds needs(const HeadLinear& op) { return {.multiplied = op.heads}; }

OpNeeds needs(const Experts& op) {
  OpNeeds found{.multiplied = {op.experts[0].up.weight, op.experts[0].down.weight}};
  if (op.gated) found.multiplied.push_back(op.experts[0].gate.weight);
  return found;
}

OpNeeds needs(const Attend& op) {
  OpNeeds found{.tracks = {op.track}};
  if (op.gathering && op.gathering->recent_track) found.tracks.push_back(*op.gathering->recent_track);
  return found;
}

template <class Kind>
OpNeeds needs([[maybe_unused]] const Kind& op) {
  OpNeeds found;
  if constexpr (requires { op.table; }) found.looked_up = op.table;
  if constexpr (requires { op.track; }) found.tracks = {op.track};
  if constexpr (requires { op.state; }) found.state = {op.state, op.state_floats()};
  return found;
}

}  // namespace

OpNeeds needs_of(const Op& op) {
  return std::visit([](const auto& kind) { return needs(*kind); }, op);
}

}  // namespace khipu
