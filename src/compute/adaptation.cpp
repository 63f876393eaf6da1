#include "compute/adaptation.h"

#include <functional>

namespace khipu {

std::vector<LowRank> Adapters::changes_of(const Matrix& rows, bool looked_up) const {
  std::vector<LowRank> found;
  for (const Change& change : changes) {
    const Matrix& target = change.target;
    const std::less<> is_before;
    if (change.looked_up != looked_up || is_before(rows.data, target.data) ||
        !is_before(rows.data, target.row(target.rows))) {
      continue;
    }
    LowRank& own = found.emplace_back(change.low_rank);
    if (looked_up) continue;
    const auto first = static_cast<int>((rows.data - target.data) / target.row_bytes());
    const int rank = own.up.columns;
    own.up = own.up.slice_rows(first, rows.rows);
    if (own.down.rows > rank) own.down = own.down.slice_rows(first / (target.rows / change.parts) * rank, rank);
  }
  return found;
}

}  // namespace khipu
