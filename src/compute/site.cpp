#include "compute/site.h"

#include <map>

namespace khipu {

std::vector<Site> place_sites(const Plan& plan, const std::function<FloatRows(const Site&)>& new_buffer) {
  const std::vector<Node>& nodes = plan.nodes;
  std::vector<size_t> last_use(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const Value& input : nodes[index].inputs) last_use[input.node] = index;
  }
  last_use[plan.hidden] = last_use[plan.output] = nodes.size();
  std::map<std::pair<Rows, int>, std::vector<FloatRows>> unused;
  std::vector<Site> sites;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    Site site{.node = &node, .width = node.width};
    if (node.width > 0) {
      std::vector<FloatRows>& fitting = unused[{node.rows, node.width}];
      if (fitting.empty()) fitting.push_back(new_buffer(site));
      site.result = fitting.back();
      fitting.pop_back();
    }
    for (const Value& input : node.inputs) {
      site.inputs.push_back(sites[input.node].result);
      if (last_use[input.node] != index) continue;
      last_use[input.node] = 0;  // an op may name one input twice
      unused[{nodes[input.node].rows, input.width}].push_back(site.inputs.back());
    }
    sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace khipu
