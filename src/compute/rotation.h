// Finds how stored keys depend on their position, so that rows can be shifted without a model declaring it.
#pragma once

#include <span>

#include "compute/plan.h"

namespace khipu {

struct KeyRotation {
  const Rope* rope = nullptr;  // null if the keys hold no position
  const RopeAngles* angles = nullptr;
  bool can_shift = true;  // false if something was done to the keys after they were turned
};

KeyRotation key_rotation(std::span<const Node> nodes, const Node& store);

}  // namespace khipu
