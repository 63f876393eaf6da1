#pragma once

#include <cstddef>

namespace khipu {

// Reaches single rows inside pages, whose arrangement only the device knows. Outside a page, a row of a table is its
// tracks in order, each as its heads in order, each as its key and then its value, in their cache types. A strided
// track is only in the rows that end a group. Rows are counted from the start of the sequence.
class RowCodec {
 public:
  virtual ~RowCodec() = default;

  virtual void read(int table, const std::byte* page, int row, std::byte* bytes) const = 0;
  virtual void write(int table, const std::byte* bytes, std::byte* page, int row) const = 0;
  // Turns the keys in `bytes` as if their position had been `distance` greater.
  virtual void shift(int table, std::byte* bytes, int distance) const = 0;
};

}  // namespace khipu
