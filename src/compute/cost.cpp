#include "compute/cost.h"

#include <cmath>
#include <functional>

#include "compute/ops/attention.h"
#include "compute/ops/delta_rule.h"
#include "compute/ops/experts.h"
#include "compute/ops/products.h"
#include "compute/ops/scans.h"
#include "compute/ops/selection.h"

namespace khipu {
namespace {

class Counter {
 public:
  Counter(const Plan& plan, std::span<const SequenceLoad> loads) : plan_(plan), loads_(loads) {}

  void add(const Node& node) {
    double rows = 0;
    for (const SequenceLoad& load : loads_) rows += rows_of(node, load);
    if (rows == 0) return;
    if (const auto* linear = op_if<Linear>(node.op)) add_product(linear->weight, rows);
    if (const auto* heads = op_if<HeadLinear>(node.op)) {
      for (const Matrix& head : heads->heads) add_product(head, rows);
    }
    if (const auto* gated = op_if<GatedLinear>(node.op)) {
      add_product(gated->gate.weight, rows);
      add_product(gated->up.weight, rows);
    }
    if (const auto* experts = op_if<Experts>(node.op)) add_experts(*experts, rows);
    if (const auto* attend = op_if<Attend>(node.op)) {
      attend->gathering ? add_gathering(node, *attend, *attend->gathering) : add_attention(node, *attend);
    }
    if (const auto* select = op_if<Select>(node.op)) add_selection(node, *select);
    // Each value of a state is decayed, updated and read out; the delta rule also looks the key up in it.
    if (const auto* convolve = op_if<Convolve>(node.op)) add_scan(convolve->weights.size(), rows, 1);
    if (const auto* scan = op_if<SelectiveScan>(node.op)) add_scan(scan->state_floats(), rows, 3);
    if (const auto* delta = op_if<DeltaRule>(node.op)) add_scan(delta->state_floats(), rows, 4);
  }

  StepCost total() const { return cost_; }

 private:
  static int rows_of(const Node& node, const SequenceLoad& load) {
    return node.rows == Rows::kAll ? load.tokens : load.outputs;
  }

  void add_product(const Matrix& matrix, double rows, double reads = 1) {
    cost_.bytes += reads * matrix.row_bytes() * matrix.rows;
    cost_.multiply_adds += rows * matrix.rows * matrix.columns;
  }

  void add_experts(const Experts& op, double rows) {
    const double count = op.experts.size();
    const double chosen_by_any = count * (1 - std::pow(1 - op.routing.used / count, rows));
    const auto& expert = op.experts.front();
    for (const Linear* linear : {&expert.gate, &expert.up, &expert.down}) {
      add_product(linear->weight, rows * op.routing.used, chosen_by_any);
    }
  }

  void add_attention(const Node& node, const Attend& op) {
    const Track& track = plan_.tracks[op.track];
    const int query_heads = node.inputs[0].width / track.key_width;
    for (const SequenceLoad& load : loads_) {
      const int end = load.earlier_rows + load.tokens;
      const int first_query = end - rows_of(node, load);
      if (first_query == end) continue;
      const int stored = track.life == Track::Life::kSource ? load.source_rows : end;
      double pairs = 0;
      for (int query = first_query; query < end; ++query) {
        const int last = track.life == Track::Life::kSequence ? query : op.window.last_position(query);
        pairs += std::min(last, stored - 1) + 1 - op.window.first_position(query);
      }
      cost_.multiply_adds += pairs * query_heads * (track.key_width + track.value_width);
      // An encoder's own rows are made within the step.
      if (track.life == Track::Life::kStep) continue;
      const double rows_read = stored - op.window.first_position(first_query);
      cost_.bytes += rows_read * track.heads * (track.key_bytes() + track.value_bytes());
    }
  }

  // Queries may choose the same rows, so only the last one's count as read. `rows_for` takes a query's position.
  void add_reads(const Node& node, const Track& track, double multiply_adds_per_row,
                 const std::function<double(int)>& rows_for) {
    for (const SequenceLoad& load : loads_) {
      const int end = load.earlier_rows + load.tokens;
      for (int query = end - rows_of(node, load); query < end; ++query) {
        cost_.multiply_adds += rows_for(query) * multiply_adds_per_row;
        if (query == end - 1) cost_.bytes += rows_for(query) * track.heads * (track.key_bytes() + track.value_bytes());
      }
    }
  }

  void add_gathering(const Node& node, const Attend& op, const Gathering& gathering) {
    const Track& track = plan_.tracks[op.track];
    const int heads = node.inputs[0].width / track.key_width;
    const int entries = node.inputs.size() > 1 ? node.inputs[1].width / gathering.lists : kMaxPosition;
    const int window = gathering.recent_track ? plan_.tracks[*gathering.recent_track].retention.size : 0;
    add_reads(node, track, 1.0 * heads * (track.key_width + track.value_width), [&](int query) {
      return std::min<double>(track.rows_through(query), 1.0 * entries * gathering.run) + std::min(query + 1, window);
    });
  }

  void add_selection(const Node& node, const Select& op) {
    const Track& track = plan_.tracks[op.track];
    const double most = op.candidate_run > 0 ? 1.0 * node.inputs.back().width * op.candidate_run : kMaxPosition;
    add_reads(node, track, node.inputs[0].width, [&](int query) {
      const double rows = std::min<double>(track.rows_through(query), most);
      return rows > 1.0 * op.count * op.block ? rows : 0;
    });
  }

  void add_scan(double floats, double rows, int multiply_adds_per_float) {
    cost_.bytes += floats * sizeof(float) * loads_.size();
    cost_.multiply_adds += floats * rows * multiply_adds_per_float;
  }

  const Plan& plan_;
  std::span<const SequenceLoad> loads_;
  StepCost cost_;
};

}  // namespace

StepCost step_cost(const Plan& plan, std::span<const SequenceLoad> loads) {
  Counter counter(plan, loads);
  for (const Node& node : plan.nodes) counter.add(node);
  return counter.total();
}

}  // namespace khipu
