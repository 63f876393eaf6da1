// What an op uses beside its inputs. That decides where it can run.
#pragma once

#include <optional>
#include <vector>

#include "compute/ops.h"
#include "formats/tensor_type.h"

namespace khipu {

struct OpNeeds {
  // A run of the sequence's state.
  struct State {
    size_t first = 0, floats = 0;
  };

  std::vector<Matrix> multiplied;  // of experts, only the first's
  std::optional<Matrix> looked_up;
  std::vector<int> tracks;
  std::optional<State> state;
};

OpNeeds needs_of(const Op& op);

}  // namespace khipu
