#include "compute/cpu/scratch.h"

#include <map>

namespace khipu::cpu {

// A buffer is reused only for the same tokens at the same width, so a row overlays nothing but the same token's dead
// row. That is what lets one thread take a row through several ops while another is still on the first.
ScratchLayout::ScratchLayout(const Plan& plan, StepLimits limits) {
  const std::vector<Node>& nodes = plan.nodes;
  std::vector<size_t> last_use(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const Value& input : nodes[index].inputs) last_use[input.node] = index;
  }
  std::map<std::pair<Rows, int>, std::vector<int>> unused;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    const int rows = node.rows == Rows::kAll ? limits.tokens : limits.outputs;
    std::vector<int>& fitting = unused[{node.rows, node.width}];
    if (fitting.empty()) {
      fitting.push_back(static_cast<int>(buffers.size()));
      buffers.push_back({rows, node.width});
    }
    buffer_of_node.push_back(fitting.back());
    fitting.pop_back();
    if (node.width == 0) fitting.push_back(buffer_of_node.back());
    for (const Value& input : node.inputs) {
      if (last_use[input.node] != index) continue;
      last_use[input.node] = 0;  // an op may name one input twice
      unused[{nodes[input.node].rows, input.width}].push_back(buffer_of_node[input.node]);
    }

    if (const auto* op = std::get_if<Experts>(&node.op)) experts.include(*op, rows);
    if (std::holds_alternative<Linear>(node.op) || std::holds_alternative<GatedLinear>(node.op)) {
      slices = std::max(slices, Multiplier::slices_for(rows, node.inputs[0].width));
    }
  }
  slices = std::max(slices, experts.slices());
}

size_t ScratchLayout::bytes() const {
  size_t total = Multiplier::bytes_for(slices) + experts.bytes();
  for (const Buffer& buffer : buffers) total += FloatBuffer::bytes_for(buffer.rows, buffer.width);
  return total;
}

}  // namespace khipu::cpu
