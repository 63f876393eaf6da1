// The one layout that the vector kernels read: 16 rows interleaved, so that a lane is a row.
//
// Float types interleave single values: [column][16 rows].
//
// Quantised types interleave each block's 32-bit words, whatever they mean: [word][16 rows]. Where a block is not whole
// words, the odd one or two bytes are always its scale, and the 16 scales follow the words. So a tile is exactly as
// large as its rows, one routine makes it for every type, and a type's decoder is its scalar definition written for 16
// rows at once.
#pragma once

#include <cstddef>

#include "formats/tensor_type.h"

namespace khipu::cpu {

inline constexpr int kTileRows = 16;

// Bytes outside a quantised block's words.
constexpr int loose_bytes(TensorType type) { return traits(type).block_bytes % 4; }

constexpr bool loose_bytes_come_last(TensorType type) {
  return type == TensorType::kQ3_K || type == TensorType::kQ6_K || type == TensorType::kTQ1_0 ||
         type == TensorType::kTQ2_0;
}

// Q6_K's words are moved, four at a time, into the order in which its decoder first reads them. Its file order jumps
// over kilobytes of a tile, which misleads the CPU's prefetcher and costs a tenth of the bandwidth.
inline constexpr unsigned char kQ6KPlaces[] = {8, 16, 20, 24, 32, 40, 44, 48, 4, 12, 28, 36, 0};

// Where a block's word lies among the words of its tile.
constexpr size_t place_of_word(TensorType type, size_t word) {
  return type == TensorType::kQ6_K ? kQ6KPlaces[word / 4] + word % 4 : word;
}

// Copy one row of `columns` values into, or out of, its lane of a tile.
void put_tile_row(TensorType type, int columns, const std::byte* row, int lane, std::byte* tile);
void get_tile_row(TensorType type, int columns, const std::byte* tile, int lane, std::byte* row);

}  // namespace khipu::cpu
