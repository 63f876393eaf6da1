// What a model's layers declare to the memory manager. Compute fills it in and memory obeys it; neither sees the other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace khipu {

// Rows in a page. Attention's tiles are pages, so this is part of the arithmetic.
inline constexpr int kPageRows = 64;
inline constexpr int kMaxPosition = (1 << 30) - 1;

// The positions that a query may see, beside the causal rule.
struct Window {
  enum class Kind {
    kAll,
    kSliding,   // the last `size`, its own included
    kChunked,   // those of its own chunk of `size`
    kSymmetric  // size / 2 on either side
  };
  Kind kind = Kind::kAll;
  int size = 0;

  // A size of 0 means no window.
  static Window sliding(int size) { return {size == 0 ? Kind::kAll : Kind::kSliding, size}; }

  int first_position(int query) const {
    switch (kind) {
      case Kind::kSliding:
        return std::max(query + 1 - size, 0);
      case Kind::kChunked:
        return query / size * size;
      case Kind::kSymmetric:
        return std::max(query - size / 2, 0);
      default:
        return 0;
    }
  }
  int last_position(int query) const { return kind == Kind::kSymmetric ? query + size / 2 : kMaxPosition; }

  bool operator==(const Window&) const = default;
};

// Tracks that keep their rows equally long share a page table, and each page holds a part for each of them.
struct Table {
  // A track with one row for each `stride` tokens. That row is filed under the last of them, so a page still serves
  // kPageRows tokens, and is cut, shared and evicted as any other.
  struct Strided {
    int stride = 1;
    size_t row_bytes = 0;
    size_t page_bytes = 0;
  };

  Window retention;
  size_t page_bytes = 0;
  std::vector<Strided> strided;  // among its tracks

  // Of the rows of tokens [first, end), outside their pages.
  size_t bytes_of_rows(int first, int end) const {
    size_t plain_page_bytes = page_bytes;
    size_t bytes = 0;
    for (const Strided& track : strided) {
      plain_page_bytes -= track.page_bytes;
      bytes += (end / track.stride - first / track.stride) * track.row_bytes;
    }
    return bytes + plain_page_bytes / kPageRows * (end - first);
  }
  size_t row_bytes(int row) const { return bytes_of_rows(row, row + 1); }
  bool keeps_all() const { return retention == Window{}; }
  // The first page that is needed to go on from `length` rows, whose positions are their numbers.
  int first_page(int length) const { return retention.first_position(length) / kPageRows; }
};

// Two tables are always there, and have no bytes unless the model has an encoder.
inline constexpr int kStepTable = 0;    // an encoder's own rows, which last for one step
inline constexpr int kSourceTable = 1;  // what the encoder leaves for cross attention
inline constexpr int kFirstSequenceTable = 2;

struct MemoryLayout {
  std::vector<Table> tables = std::vector<Table>(kFirstSequenceTable);
  size_t state_bytes = 0;  // of all recurrent layers, for one sequence
  bool can_shift = true;   // stored rows can be moved to other positions

  // Then a token's position is its number, and only a tail can be removed.
  bool has_strides() const {
    return std::ranges::any_of(tables, [](const Table& table) { return !table.strided.empty(); });
  }
  // Whether some lengths can be returned to only if they were marked.
  bool forgets() const {
    return state_bytes > 0 || std::ranges::any_of(tables, [](const Table& table) { return table.retention.size > 0; });
  }
};

}  // namespace khipu
