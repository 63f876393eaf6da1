// Low-rank adapters (Hu et al., 2021). They are laid over a plan's matrices, whichever ops read those, and each
// sequence has a scale of its own for each. So one step can serve any mix of them, and the weights stay in their file.
#pragma once

#include <memory>
#include <vector>

#include "formats/tensor_type.h"

namespace khipu {

// A matrix gains scale * factor * up * down. Both are of a float type.
struct LowRank {
  static constexpr int kMaxRank = 1024;

  int adapter = 0;
  float factor = 1;
  Matrix down;  // [rank][inputs]; for a table that is looked up, [rows][rank]
  Matrix up;    // [outputs][rank]
};

struct Adapters {
  // A tensor's change. For a stack of `parts` matrices, `up` is such a stack, and `down` is one too or serves them all.
  struct Change {
    Matrix target;
    int parts = 1;
    bool looked_up = false;
    LowRank low_rank;
  };

  std::vector<Change> changes;
  std::vector<float> scales;                         // of a sequence that names none
  std::vector<std::shared_ptr<const void>> storage;  // of matrices that no file holds

  // For some rows of one matrix, or for a whole table.
  std::vector<LowRank> changes_of(const Matrix& rows, bool looked_up) const;
};

}  // namespace khipu
