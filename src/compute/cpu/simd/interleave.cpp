// Rows to tiles: see tiles.h.
#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

constexpr int kQuadBytes = 16;

// Transposes `bytes` (whole words, at least four) of 16 rows. put(offset in the row, first lane, words) takes each
// vector.
template <class Put>
[[gnu::flatten]] void transpose_words(const std::byte* first, size_t stride, size_t bytes, const Put& put) {
  for (size_t next = 0; next < bytes; next += kQuadBytes) {
    const size_t at = next + kQuadBytes <= bytes ? next : bytes - kQuadBytes;  // the last four may overlap earlier ones
    for (int lane = 0; lane < kTileRows; lane += kLanes) {
      const auto rows = [&](int row) { return load_strided(first + (lane + row) * stride + at, 4 * stride); };
      const Words even_low = zip_low(rows(0), rows(2));
      const Words even_high = zip_high(rows(0), rows(2));
      const Words odd_low = zip_low(rows(1), rows(3));
      const Words odd_high = zip_high(rows(1), rows(3));
      put(at, lane, zip_low(even_low, odd_low));
      put(at + 4, lane, zip_high(even_low, odd_low));
      put(at + 8, lane, zip_low(even_high, odd_high));
      put(at + 12, lane, zip_high(even_high, odd_high));
    }
  }
}

void interleave_words(const std::byte* first, size_t stride, size_t bytes, std::byte* tile) {
  transpose_words(first, stride, bytes,
                  [=](size_t at, int lane, Words words) { store(tile + at * kTileRows + lane * 4, words); });
}

void interleave_halves(const std::byte* first, size_t stride, size_t bytes, std::byte* tile) {
  transpose_words(first, stride, bytes, [=](size_t at, int lane, Words words) {
    store_low_halves(tile + at * kTileRows + lane * 2, words);
    store_low_halves(tile + (at + 2) * kTileRows + lane * 2, words >> 16);
  });
}

template <class Loose>
void interleave_blocks(const RowsView& rows, size_t bytes, size_t block_bytes, std::byte* tile) {
  const size_t word_bytes = block_bytes - sizeof(Loose);
  const TensorType type = rows.type;
  const bool loose_last = loose_bytes_come_last(type);
  const size_t stride = rows.stride;
  for (const std::byte* block = rows.first; block < rows.first + bytes; block += block_bytes) {
    transpose_words(block + (loose_last ? 0 : sizeof(Loose)), stride, word_bytes,
                    [=](size_t at, int lane, Words words) {
                      store(tile + (place_of_word(type, at / 4) * kTileRows + lane) * 4, words);
                    });
    tile += word_bytes * kTileRows;
    const std::byte* loose = block + (loose_last ? word_bytes : 0);
#pragma GCC unroll 16
    for (int row = 0; row < kTileRows; ++row, tile += sizeof(Loose)) store(tile, load<Loose>(loose + row * stride));
  }
}

}  // namespace

void interleave(const RowsView& rows, std::byte* tile) {
  const size_t block_bytes = traits(rows.type).block_bytes;
  const size_t bytes = row_bytes(rows.type, rows.columns);
  if (rows.rows < kTileRows || bytes < kQuadBytes || (block_bytes == 2 && bytes % 4 != 0)) {
    std::memset(tile, 0, bytes * kTileRows);
    for (int row = 0; row < rows.rows; ++row)
      put_tile_row(rows.type, rows.columns, rows.first + row * rows.stride, row, tile);
  } else if (block_bytes == 2) {
    interleave_halves(rows.first, rows.stride, bytes, tile);
  } else if (block_bytes % 4 == 0) {
    interleave_words(rows.first, rows.stride, bytes, tile);
  } else {
    (block_bytes % 4 == 1 ? interleave_blocks<uint8_t> : interleave_blocks<uint16_t>)(rows, bytes, block_bytes, tile);
  }
}

}  // namespace khipu::cpu::KHIPU_ISA
