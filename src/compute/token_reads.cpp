#include "compute/token_reads.h"

#include <algorithm>

namespace khipu {
namespace {

// The token `back` places before this one. Negative if there is none.
Token token_before(const Step& step, const StepToken& token, int back) {
  const std::span<const Token> earlier = step.sequences[token.sequence].earlier_tokens;
  const int row = token.row - back;
  if (row < 0) return -1;
  return row < std::ssize(earlier) ? earlier[row] : step.sequences[token.sequence].new_tokens[row - earlier.size()];
}

}  // namespace

RowRange rows_seen(const Attend& op, const Track& track, const Step& step, const StepToken& token) {
  const StepSequence& sequence = step.sequences[token.sequence];
  if (track.life == Track::Life::kSource) return {0, sequence.source_rows};
  const int end = track.life == Track::Life::kSequence ? token.row + 1 : sequence.rows;
  if (op.window == Window{} && !op.earlier_only) return {track.first_row, end};
  const int* rows = sequence.positions;
  const int last = op.earlier_only ? token.position - 1 : op.window.last_position(token.position);
  const int* first = std::lower_bound(rows + track.first_row, rows + end, op.window.first_position(token.position));
  return {static_cast<int>(first - rows), static_cast<int>(std::upper_bound(rows, rows + end, last) - rows)};
}

RowRange recent_rows(const Track& recent, const Step& step, const StepToken& token) {
  const int* rows = step.sequences[token.sequence].positions;
  const int* first =
      std::lower_bound(rows + recent.first_row, rows + token.row + 1, recent.retention.first_position(token.position));
  return {std::min(static_cast<int>(first - rows), token.row + 1), token.row + 1};
}

int row_looked_up(const Lookup& op, const StepToken& token) {
  int row = token.embedding == nullptr ? token.id : 0;
  if (op.key == Lookup::Key::kPosition) row = token.position;
  if (op.key == Lookup::Key::kSegment) row = token.segment;
  return row < op.table.rows ? row : 0;
}

void rows_looked_up(const NgramLookup& op, const Step& step, const StepToken& token, int* rows) {
  const auto class_of = [&](Token id) -> uint64_t { return op.classes.empty() ? id : op.classes[id]; };
  const size_t heads_per_length = op.heads.size() / (op.multipliers.size() - 1);
  uint64_t hash = class_of(token.id) * op.multipliers[0];
  bool ended = false;
  for (size_t back = 1, head = 0; back < op.multipliers.size(); ++back) {
    const Token id = token_before(step, token, static_cast<int>(back));
    // A restored sequence's ids have not been checked against the vocabulary.
    ended |= id < 0 || id == op.boundary || (!op.classes.empty() && id >= std::ssize(op.classes));
    hash ^= (ended ? op.filler_class : class_of(id)) * op.multipliers[back];
    for (; head < back * heads_per_length; ++head) {
      rows[head] = static_cast<int>(op.heads[head].first_row + hash % op.heads[head].rows);
    }
  }
}

}  // namespace khipu
