// A run of tokens, and the pages and the state that hold what the model made of them.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/token.h"
#include "memory/memory.h"

namespace khipu {

// Stands in a sequence's tokens where an embedding was given.
inline constexpr Token kNoToken = -1;

// What an encoder left for cross attention. It never changes.
struct Source {
  int rows = 0;
  uint64_t digest = 0;  // of the encoder's input
  std::vector<Page> pages;
};

// What a sequence holds beside its tokens.
struct Snapshot {
  std::vector<std::vector<Page>> pages;  // by table
  Page state;
};

// A copy is a fork: it shares every page and the state, and whichever side next writes to one first takes its own copy.
// Full pages are never written, so they are never copied. A call that throws changes nothing.
class Sequence {
 public:
  explicit Sequence(Memory& memory, std::shared_ptr<const Source> source = nullptr);
  // One that has read these tokens from position 0 on, and has not been edited.
  Sequence(Memory& memory, std::span<const Token> tokens, Snapshot snapshot);

  int length() const { return static_cast<int>(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  // They never fall. Beyond the span they are readable to the end of the last reserved page.
  std::span<const int> positions() const { return {positions_.data(), tokens_.size()}; }
  int next_position() const { return position_after(length()); }
  // Stands for everything that the first `count` rows were made from.
  uint64_t digest(int count) const;

  // Whether its rows follow from its tokens alone: it has no source and no embeddings, and was never edited.
  bool is_plain() const;

  Memory& memory() const { return *memory_; }
  const std::shared_ptr<const Source>& source() const { return source_; }
  // Row r is in page r / kPageRows. A page that has been released behind a window is null.
  std::span<const Page> pages(int table) const;
  const Page& state() const { return state_; }  // null in an empty sequence

  // What reserving `count` more rows would take from the memory.
  size_t bytes_to_extend(int count) const;
  // Makes the state and the next rows writable. The positions must not fall.
  void reserve(std::span<const int> positions);
  // Gives back the pages of a reservation that will not be written.
  void release_reserved();
  // Records that the reserved rows are written. `contents` has a digest for each kNoToken.
  void commit(std::span<const Token> tokens, std::span<const uint64_t> contents = {});

  // Keeps the present length resumable. When there are too many marks, the one that closes the least gap goes.
  void mark();
  // The greatest length up to `limit` from which the sequence can go on exactly as if it had ended there.
  int resumable(int limit) const;
  // Cuts to resumable(limit), and returns that. The source stays.
  int rewind(int limit);
  // The first row from which on every table still has its rows; with a state, the last row.
  int first_held_row() const;

  // These rewrite the rows that they affect into pages of this sequence's own, and throw an Error if it cannot be done.
  // Takes out rows [first, end). Later rows keep their positions. A tail must be cut at a resumable length.
  void erase(int first, int end);
  // Gives rows [first, end) the positions that `move` makes of theirs. Those that become negative are erased.
  void reposition(int first, int end, const std::function<int64_t(int)>& move);

  // Every page and state that it holds, its marks' and its source's too.
  std::vector<const std::byte*> held() const;

 private:
  friend class StateWriter;
  friend class StateReader;

  struct Mark {
    int length;
    Page state;
  };
  // A shared page or state that a reservation has replaced by a copy. Weak, so that its last sharer need not copy it.
  struct Unshared {
    int table;  // or Memory::kState
    std::weak_ptr<std::byte> original;
  };
  // A row of an edited sequence.
  struct Move {
    int from_row;
    int position;
  };

  int position_after(int count) const { return count == 0 ? 0 : positions_[count - 1] + 1; }
  // The first page of the table that is needed to go on from `count` rows.
  int first_needed_page(int table, int count) const;
  // The same from the sequence's end, with some slack for cutting a short tail.
  int first_live_page(int table) const;
  bool holds_rows_for(int count) const;
  void release_behind_windows();
  // The state becomes the last mark's.
  void cut(int count);
  void rebuild(int kept_rows, std::span<const Move> moves);
  void copy_rows(int table, int kept_rows, std::span<const Move> moves, Sequence& edited) const;

  Memory* memory_;
  std::shared_ptr<const Source> source_;
  std::vector<Token> tokens_;
  std::vector<int> positions_;
  std::vector<uint64_t> digests_;
  std::vector<std::vector<Page>> pages_;  // by table. A page that is there holds all its rows up to the length
  Page state_;
  std::vector<Mark> marks_;         // by length
  std::vector<Unshared> unshared_;  // until the reservation is committed or released
};

// The most that one sequence of `length` tokens holds between steps, without marks.
size_t sequence_bytes(const MemoryLayout& layout, const MemoryOptions& options, int length);

}  // namespace khipu
