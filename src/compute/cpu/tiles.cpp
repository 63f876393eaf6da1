#include "compute/cpu/tiles.h"

#include <cstring>

namespace khipu::cpu {
namespace {

// Calls copy(offset in the row, offset in the tile, size) for each piece of a row.
template <class Copy>
void for_each_piece(TensorType type, int columns, int lane, const Copy& copy) {
  const size_t size = row_bytes(type, columns);
  const size_t block_bytes = traits(type).block_bytes;
  if (block_bytes == 2) {
    for (size_t at = 0; at < size; at += 2) copy(at, at * kTileRows + lane * 2, 2);
    return;
  }
  const size_t loose = loose_bytes(type);
  const size_t word_bytes = block_bytes - loose;
  const size_t first_word = loose_bytes_come_last(type) ? 0 : loose;
  for (size_t block = 0; block < size; block += block_bytes) {
    for (size_t word = 0; word < word_bytes / 4; ++word) {
      copy(block + first_word + 4 * word, (block + 4 * place_of_word(type, word)) * kTileRows + lane * 4, 4);
    }
    if (loose == 0) continue;
    copy(first_word == 0 ? block + word_bytes : block, (block + word_bytes) * kTileRows + lane * loose, loose);
  }
}

}  // namespace

void put_tile_row(TensorType type, int columns, const std::byte* row, int lane, std::byte* tile) {
  for_each_piece(type, columns, lane,
                 [&](size_t in_row, size_t in_tile, size_t size) { std::memcpy(tile + in_tile, row + in_row, size); });
}

void get_tile_row(TensorType type, int columns, const std::byte* tile, int lane, std::byte* row) {
  for_each_piece(type, columns, lane,
                 [&](size_t in_row, size_t in_tile, size_t size) { std::memcpy(row + in_row, tile + in_tile, size); });
}

}  // namespace khipu::cpu
