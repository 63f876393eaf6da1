// Removing rows and moving them to other positions.
#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "memory/digest.h"
#include "memory/sequence.h"

namespace khipu {

void Sequence::erase(int first, int end) {
  first = std::clamp(first, 0, length());
  end = std::clamp(end, first, length());
  if (first == end) return;
  if (end == length()) {
    if (resumable(first) != first) {
      fail("the sequence cannot be cut to {} tokens, as what it held there is gone; it can be rewound to {}", first,
           resumable(first));
    }
    rewind(first);
    return;
  }
  if (state_) fail("tokens cannot be taken out of a recurrent state; only a tail can be cut, at a mark");
  if (memory_->layout().has_strides()) fail("tokens cannot be taken out of compressed rows; only a tail can be cut");
  std::vector<Move> moves;
  for (int row = end; row < length(); ++row) moves.push_back({row, positions_[row]});
  rebuild(first, moves);
}

void Sequence::reposition(int first, int end, const std::function<int64_t(int)>& move) {
  first = std::clamp(first, 0, length());
  end = std::clamp(end, first, length());
  while (first < end && move(positions_[first]) == positions_[first]) ++first;
  if (first == end) return;
  if (!memory_->layout().can_shift) fail("this model's stored rows cannot be moved to other positions");
  std::vector<Move> moves;
  for (int row = first; row < length(); ++row) {
    const int64_t position = row < end ? move(positions_[row]) : positions_[row];
    if (position < 0) continue;
    if (position > kMaxPosition) fail("position {} would become {}, above {}", positions_[row], position, kMaxPosition);
    const int before = moves.empty() ? position_after(first) - 1 : moves.back().position;
    if (position < before) fail("a token at position {} would follow one at {}", position, before);
    moves.push_back({row, static_cast<int>(position)});
  }
  if (moves.empty()) return erase(first, length());
  if (state_ && first + std::ssize(moves) != length()) fail("tokens cannot be taken out of a recurrent state");
  rebuild(first, moves);
}

// The first `kept_rows` stay as they are, and the moved rows follow them.
void Sequence::rebuild(int kept_rows, std::span<const Move> moves) {
  Sequence edited = *this;
  std::erase_if(edited.marks_, [&](const Mark& mark) { return mark.length > kept_rows; });
  edited.tokens_.resize(kept_rows);
  edited.digests_.resize(kept_rows);
  for (const Move& move : moves) {
    // These rows saw what is gone, so their digests must differ from those of the same tokens read afresh.
    const uint64_t before = edited.digest(edited.length());
    edited.digests_.push_back(digest_words({digests_[move.from_row], static_cast<uint64_t>(move.position), 1}, before));
    edited.positions_[edited.length()] = move.position;
    edited.tokens_.push_back(tokens_[move.from_row]);
  }
  for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) copy_rows(table, kept_rows, moves, edited);
  if (!edited.holds_rows_for(edited.length())) {
    fail("the edit would bring rows into the attention window that were released; keep whole windows to allow it");
  }
  // A mark may have needed the page in which the edit starts.
  std::erase_if(edited.marks_, [&](const Mark& mark) { return !edited.holds_rows_for(mark.length); });
  edited.release_behind_windows();
  *this = std::move(edited);
}

void Sequence::copy_rows(int table, int kept_rows, std::span<const Move> moves, Sequence& edited) const {
  const RowCodec& codec = memory_->codec();
  const auto origin = [&](int row) { return row < kept_rows ? Move{row, positions_[row]} : moves[row - kept_rows]; };
  const auto origin_page = [&](int row) { return pages_[table][origin(row).from_row / kPageRows].get(); };
  std::vector<std::byte> buffer;
  const std::byte *opened = nullptr, *contents = nullptr;
  std::vector<std::byte> bytes(memory_->layout().tables[table].row_bytes(0));
  std::vector<Page>& pages = edited.pages_[table];
  pages.resize(kept_rows / kPageRows);
  for (int start = kept_rows / kPageRows * kPageRows; start < edited.length(); start += kPageRows) {
    const int end = std::min(start + kPageRows, edited.length());
    bool whole = true;
    for (int row = start; row < end; ++row) whole &= origin_page(row) != nullptr;
    pages.push_back(whole ? memory_->take_page(table) : nullptr);
    for (int row = start; row < end && whole; ++row) {
      const Move move = origin(row);
      if (std::exchange(opened, origin_page(row)) != origin_page(row)) {
        contents = memory_->contents(table, pages_[table][move.from_row / kPageRows], buffer).data();
      }
      codec.read(table, contents, move.from_row, bytes.data());
      const int distance = move.position - positions_[move.from_row];
      if (distance != 0) codec.shift(table, bytes.data(), distance);
      codec.write(table, bytes.data(), pages.back().get(), row);
    }
  }
}

}  // namespace khipu
