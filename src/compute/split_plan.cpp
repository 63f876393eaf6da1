#include "compute/split_plan.h"

#include <algorithm>
#include <utility>

namespace khipu {
namespace {

// For each node, the last one that needs it from another home; 0 if none does.
std::vector<size_t> last_foreign_uses(const Plan& plan) {
  std::vector<size_t> uses(plan.nodes.size());
  for (size_t index = 0; index < uses.size(); ++index) {
    for (const Value& input : plan.nodes[index].inputs) {
      if (plan.nodes[input.node].home != plan.nodes[index].home) uses[input.node] = index;
    }
  }
  uses[plan.hidden] = uses[plan.output] = uses.size();
  return uses;
}

}  // namespace

SplitPlan::SplitPlan(const Plan& plan, const std::function<FloatRows(const Node&)>& new_buffer) {
  std::vector<size_t> last_use = last_foreign_uses(plan);
  std::vector<FloatRows> sent(plan.nodes.size());
  std::map<std::pair<Rows, int>, std::vector<FloatRows>> unused;
  std::map<std::pair<int, int>, int> local;  // a home and a node -> its number there
  for (int index = 0; index < std::ssize(plan.nodes); ++index) {
    Node node = plan.nodes[index];
    if (!parts.contains(node.home)) parts[node.home] = {.tracks = plan.tracks, .adapters = plan.adapters};
    Plan& part = parts[node.home];
    if (turns.empty() || turns.back().home != node.home) {
      turns.push_back({node.home, part.nodes.empty() ? 0 : part.nodes.back().segment + 1});
    }
    const auto append = [&](Node next) {
      next.segment = turns.back().segment;
      part.nodes.push_back(std::move(next));
      return part.output = static_cast<int>(part.nodes.size()) - 1;
    };
    for (Value& input : node.inputs) {
      const Rows rows = plan.nodes[input.node].rows;
      const auto [place, is_new] = local.try_emplace({node.home, input.node});
      if (is_new)
        place->second = append({std::make_shared<const Receive>(Receive{sent[input.node]}), {}, input.width, rows});
      if (std::cmp_equal(last_use[input.node], index)) {
        last_use[input.node] = 0;  // an op may name one input twice
        unused[{rows, input.width}].push_back(sent[input.node]);
      }
      input.node = place->second;
    }
    const Value value{local[{node.home, index}] = append(node), node.width};
    if (last_use[index] > 0) {
      std::vector<FloatRows>& fitting = unused[{node.rows, node.width}];
      if (fitting.empty()) fitting.push_back(new_buffer(node));
      sent[index] = fitting.back();
      fitting.pop_back();
      append({std::make_shared<const Send>(Send{sent[index]}), {value}, 0, node.rows});
    }
    if (index != plan.hidden) continue;
    for (auto& [home, each] : parts) each.hidden = each.output;
  }
  output = sent[plan.output];
  hidden = sent[plan.hidden];
}

}  // namespace khipu
