#include "compute/cuda/support.h"

#include "compute/cuda/tasks/rows.h"
#include "compute/cuda/tasks/scans.h"
#include "compute/op_needs.h"
#include "compute/ops/inputs.h"

namespace khipu::cuda {

bool can_run(const Plan& plan, const Node& node) {
  constexpr int kMaxRows = 65535 * ProductTask::kFloatRows;
  if (const auto* scan = op_if<SelectiveScan>(node.op)) return scan->state_width <= Folding::kMaxWidth;
  if (const auto* delta = op_if<DeltaRule>(node.op)) return delta->key_width <= Folding::kMaxWidth;
  if (const auto* lookup = op_if<Lookup>(node.op)) {
    return !plan.adapters || plan.adapters->changes_of(lookup->table, /*looked_up=*/true).empty();
  }
  const auto* experts = op_if<Experts>(node.op);
  if (experts != nullptr && experts->experts.size() > RouteWork::kMaxExperts) return false;
  return std::ranges::all_of(needs_of(node.op).multiplied,
                             [](const Matrix& matrix) { return matrix.rows <= kMaxRows; });
}

}  // namespace khipu::cuda
