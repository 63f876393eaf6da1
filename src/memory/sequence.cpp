#include "memory/sequence.h"

#include <algorithm>
#include <cassert>
#include <numeric>
#include <utility>

#include "base/bytes.h"
#include "memory/digest.h"

namespace khipu {
namespace {

// A window's rows are kept this much longer than they are read, so a short tail can be cut without a mark.
constexpr int kSlackRows = kPageRows;

}  // namespace

Sequence::Sequence(Memory& memory, std::shared_ptr<const Source> source)
    : memory_(&memory), source_(std::move(source)), pages_(memory.tables()) {}

Sequence::Sequence(Memory& memory, std::span<const Token> tokens, Snapshot snapshot)
    : memory_(&memory),
      positions_(round_up(tokens.size(), kPageRows)),
      pages_(std::move(snapshot.pages)),
      state_(std::move(snapshot.state)) {
  std::iota(positions_.begin(), positions_.end(), 0);
  commit(tokens);
}

uint64_t Sequence::digest(int count) const {
  if (count > 0) return digests_[count - 1];
  return source_ ? source_->digest : 0;
}

bool Sequence::is_plain() const {
  uint64_t plain = 0;
  for (uint64_t row = 0; const Token token : tokens_)
    plain = digest_words({static_cast<uint64_t>(token), row++}, plain);
  return !source_ && digest(length()) == plain;
}

std::span<const Page> Sequence::pages(int table) const {
  return table == kSourceTable && source_ ? source_->pages : pages_[table];
}

size_t Sequence::bytes_to_extend(int count) const {
  size_t bytes = state_.use_count() == 1 ? 0 : memory_->state_bytes();
  for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) {
    for (int page = length() / kPageRows; page < divide_up(length() + count, kPageRows); ++page) {
      const bool own = page < std::ssize(pages_[table]) && pages_[table][page].use_count() == 1;
      if (!own) bytes += memory_->page_bytes(table);
    }
  }
  return bytes;
}

void Sequence::reserve(std::span<const int> positions) {
  if (positions.empty()) return;
  const size_t rows = tokens_.size() + positions.size();
  const size_t needed = divide_up<size_t>(rows, kPageRows);
  try {
    // So that commit cannot fail.
    if (rows > tokens_.capacity()) tokens_.reserve(2 * rows);
    if (rows > digests_.capacity()) digests_.reserve(2 * rows);
    positions_.resize(needed * kPageRows);
    std::ranges::copy(positions, positions_.begin() + length());
    const auto make_own = [&](int table, Page& page) {
      if (page.use_count() > 1) unshared_.push_back({table, page});
      if (page.use_count() != 1) page = memory_->take_for_step(table, page);
    };
    for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) {
      pages_[table].resize(needed);
      for (size_t index = length() / kPageRows; index < needed; ++index) make_own(table, pages_[table][index]);
    }
    if (memory_->layout().state_bytes > 0) make_own(Memory::kState, state_);
  } catch (...) {
    release_reserved();
    throw;
  }
}

void Sequence::release_reserved() {
  for (const auto& [table, original] : std::exchange(unshared_, {})) {
    if (Page shared = original.lock())
      (table == Memory::kState ? state_ : pages_[table][length() / kPageRows]) = std::move(shared);
  }
  for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) {
    pages_[table].resize(divide_up(length(), kPageRows));
  }
  if (tokens_.empty()) state_.reset();
}

void Sequence::commit(std::span<const Token> tokens, std::span<const uint64_t> contents) {
  assert(tokens_.size() + tokens.size() <= positions_.size());
  unshared_.clear();
  for (size_t given = 0; const Token token : tokens) {
    const uint64_t content = token == kNoToken ? contents[given++] : static_cast<uint64_t>(token);
    digests_.push_back(digest_words({content, static_cast<uint64_t>(positions_[length()])}, digest(length())));
    tokens_.push_back(token);
  }
  release_behind_windows();
}

int Sequence::first_needed_page(int table, int count) const {
  const int first = memory_->layout().tables[table].retention.first_position(position_after(count));
  const auto row = std::lower_bound(positions_.begin(), positions_.begin() + count, first) - positions_.begin();
  return static_cast<int>(row) / kPageRows;
}

int Sequence::first_live_page(int table) const { return first_needed_page(table, std::max(length() - kSlackRows, 0)); }

bool Sequence::holds_rows_for(int count) const {
  for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) {
    if (memory_->layout().tables[table].keeps_all()) continue;
    for (int page = first_needed_page(table, count); page < divide_up(count, kPageRows); ++page) {
      if (!pages_[table][page]) return false;
    }
  }
  return true;
}

void Sequence::release_behind_windows() {
  if (memory_->options().keep_windows) return;
  for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) {
    // The pages between what one mark needs and what the next one, or the sequence's end, needs.
    const int live = first_live_page(table);
    int page = 0;
    const auto release_before = [&](int end) {
      for (; page < std::min(end, live); ++page) pages_[table][page].reset();
    };
    for (const Mark& mark : marks_) {
      release_before(first_needed_page(table, mark.length));
      page = std::max(page, divide_up(mark.length, kPageRows));
    }
    release_before(live);
  }
}

void Sequence::mark() {
  if (!memory_->layout().forgets() || tokens_.empty() || (!marks_.empty() && marks_.back().length == length())) return;
  marks_.push_back({length(), state_});
  if (std::ssize(marks_) <= memory_->options().max_marks) return;
  const auto gap_without = [&](size_t index) {
    return marks_[index + 1].length - (index == 0 ? 0 : marks_[index - 1].length);
  };
  size_t least = 0;
  for (size_t index = 1; index + 1 < marks_.size(); ++index) {
    if (gap_without(index) < gap_without(least)) least = index;
  }
  marks_.erase(marks_.begin() + static_cast<ptrdiff_t>(least));
  release_behind_windows();
}

int Sequence::resumable(int limit) const {
  int count = std::clamp(limit, 0, length());
  if (count < length() && memory_->layout().state_bytes > 0) {
    const auto later = std::ranges::upper_bound(marks_, count, {}, &Mark::length);
    return later == marks_.begin() ? 0 : std::prev(later)->length;
  }
  while (!holds_rows_for(count)) --count;
  return count;
}

int Sequence::rewind(int limit) {
  const int count = resumable(limit);
  if (count < length()) cut(count);
  return count;
}

void Sequence::cut(int count) {
  std::erase_if(marks_, [&](const Mark& mark) { return mark.length > count; });
  state_ = marks_.empty() ? nullptr : marks_.back().state;
  tokens_.resize(count);
  digests_.resize(count);
  release_reserved();
}

int Sequence::first_held_row() const {
  if (state_) return length() - 1;
  int first = 0;
  for (int table = kFirstSequenceTable; table < memory_->tables(); ++table) {
    int page = divide_up(length(), kPageRows);
    while (page > 0 && pages_[table][page - 1]) --page;
    first = std::max(first, page * kPageRows);
  }
  return std::min(first, std::max(length() - 1, 0));
}

std::vector<const std::byte*> Sequence::held() const {
  std::vector<const std::byte*> blocks = {state_.get()};
  for (const Mark& mark : marks_) blocks.push_back(mark.state.get());
  for (int table = 0; table < memory_->tables(); ++table) {
    for (const Page& page : pages(table)) blocks.push_back(page.get());
  }
  std::erase(blocks, nullptr);
  return blocks;
}

size_t sequence_bytes(const MemoryLayout& layout, const MemoryOptions& options, int length) {
  size_t bytes = layout.state_bytes;
  for (size_t index = kFirstSequenceTable; index < layout.tables.size(); ++index) {
    const Table& table = layout.tables[index];
    int64_t pages = divide_up<int64_t>(length, kPageRows);
    if (!table.keeps_all() && !options.keep_windows) {
      // Kept rows may start in the last row of a page. Chunks start only at multiples of their size.
      const int step = table.retention.kind == Window::Kind::kChunked ? std::gcd(table.retention.size, kPageRows) : 1;
      const int64_t rows = int64_t{table.retention.size} - 1 + kSlackRows + kPageRows - step;
      pages = std::min(pages, divide_up<int64_t>(rows, kPageRows));
    }
    bytes += pages * table.page_bytes;
  }
  return bytes;
}

}  // namespace khipu
