// For tests: a memory without a model. A row holds its token and its position, and a state the sum of the tokens.
#pragma once

#include <cstring>
#include <numeric>

#include "base/bytes.h"
#include "memory/sequence.h"

namespace khipu {

struct PlainRow {
  Token token = 0;
  int position = 0;

  bool operator==(const PlainRow&) const = default;
};

class PlainCodec final : public RowCodec {
 public:
  void read(int /*table*/, const std::byte* page, int row, std::byte* bytes) const override {
    std::memcpy(bytes, page + row % kPageRows * sizeof(PlainRow), sizeof(PlainRow));
  }
  void write(int /*table*/, const std::byte* bytes, std::byte* page, int row) const override {
    std::memcpy(page + row % kPageRows * sizeof(PlainRow), bytes, sizeof(PlainRow));
  }
  void shift(int /*table*/, std::byte* bytes, int distance) const override {
    const auto row = load_unaligned<PlainRow>(bytes);
    store_unaligned(bytes, PlainRow{row.token, row.position + distance});
  }
};

inline constexpr size_t kPlainPageBytes = kPageRows * sizeof(PlainRow);

inline MemoryLayout plain_layout(std::initializer_list<Window> windows, bool with_state = false) {
  MemoryLayout layout{.state_bytes = with_state ? size_t{64} : 0};
  for (const Window window : windows) layout.tables.push_back({window, kPlainPageBytes});
  return layout;
}

inline Memory plain_memory(std::initializer_list<Window> windows, bool with_state = false) {
  return {plain_layout(windows, with_state), std::make_unique<PlainCodec>()};
}

inline PlainRow row_of(const Sequence& sequence, int table, int row) {
  return load_unaligned<PlainRow>(sequence.pages(table)[row / kPageRows].get() + row % kPageRows * sizeof(PlainRow));
}

inline Token state_of(const Sequence& sequence) { return load_unaligned<Token>(sequence.state().get()); }

inline void append(Sequence& sequence, std::span<const Token> tokens) {
  const int count = static_cast<int>(tokens.size());
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), sequence.next_position());
  sequence.reserve(positions);
  for (int index = 0; index < count; ++index) {
    const int row = sequence.length() + index;
    for (int table = kFirstSequenceTable; table < sequence.memory().tables(); ++table) {
      store_unaligned(sequence.pages(table)[row / kPageRows].get() + row % kPageRows * sizeof(PlainRow),
                      PlainRow{tokens[index], positions[index]});
    }
    if (sequence.state()) store_unaligned(sequence.state().get(), state_of(sequence) + tokens[index]);
  }
  sequence.commit(tokens);
}

// Appends the tokens first, first + 1...
inline void append(Sequence& sequence, int count, Token first) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  append(sequence, tokens);
}

inline void append(Sequence& sequence, int count) { append(sequence, count, sequence.length()); }

}  // namespace khipu
