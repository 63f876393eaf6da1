#include "compute/rotation.h"

#include <algorithm>

namespace khipu {
namespace {

// Whether a Rope lies between the node and the projections that it comes from.
bool follows_rope(std::span<const Node> nodes, const Node& node) {
  if (op_if<Rope>(node.op) != nullptr) return true;
  const bool keeps_channels = op_if<Norm>(node.op) != nullptr || op_if<Affine>(node.op) != nullptr ||
                              op_if<Slice>(node.op) != nullptr || op_if<Concat>(node.op) != nullptr;
  return keeps_channels &&
         std::ranges::any_of(node.inputs, [&](Value input) { return follows_rope(nodes, nodes[input.node]); });
}

}  // namespace

KeyRotation key_rotation(std::span<const Node> nodes, const Node& store) {
  const Node& keys = nodes[store.inputs[0].node];
  if (const Rope* rope = op_if<Rope>(keys.op)) return {rope, op_if<RopeAngles>(nodes[keys.inputs[1].node].op)};
  return {.can_shift = !follows_rope(nodes, keys)};
}

}  // namespace khipu
