// For tests: what an edit should make of stored rows, worked out in complex doubles.
#pragma once

#include <complex>

#include "compute/ops/attention.h"
#include "compute/ops/positions.h"
#include "compute/rotation.h"
#include "formats/blocks.h"
#include "memory/sequence.h"

namespace khipu {

// Empty if its page has been released.
inline std::vector<std::byte> stored_row(const Sequence& sequence, int table, int row) {
  const std::byte* page = sequence.pages(table)[row / kPageRows].get();
  std::vector<std::byte> bytes(page == nullptr ? 0 : sequence.memory().layout().tables[table].row_bytes(row));
  if (page != nullptr) sequence.memory().codec().read(table, page, row, bytes.data());
  return bytes;
}

// `before` and `after` are one head's key and value.
inline bool head_moved_plainly(const Track& track, const KeyRotation& rotation, const std::byte* before,
                               const std::byte* after, int distance) {
  std::vector<float> expected(track.key_width), found(track.key_width);
  dequantize(track.key_type, before, expected);
  dequantize(track.key_type, after, found);
  const size_t pairs = rotation.rope == nullptr ? 0 : rotation.angles->frequencies.size();
  float largest = 0;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const bool adjacent = rotation.rope->pairing == Rope::Pairing::kAdjacent;
    float& real = expected[rotation.rope->first_channel + (adjacent ? 2 * pair : pair)];
    float& imaginary = expected[rotation.rope->first_channel + (adjacent ? 2 * pair + 1 : pair + pairs)];
    const std::complex<double> turned =
        std::complex<double>(real, imaginary) * std::polar(1.0, double{rotation.angles->frequencies[pair]} * distance);
    real = static_cast<float>(turned.real());
    imaginary = static_cast<float>(turned.imag());
    largest = std::max(largest, static_cast<float>(std::abs(turned)));
  }
  // One rounding to 16 bits.
  const auto near = [&](float left, float right) { return std::abs(left - right) <= largest * 0x1p-10F; };
  const size_t end = track.key_bytes() + track.value_bytes();
  return std::ranges::equal(expected, found, near) &&
         std::equal(before + track.key_bytes(), before + end, after + track.key_bytes());
}

// Whether `after` has the rows of `before`, less `removed` from `first` on, with the keys turned to their new
// positions.
inline bool rows_moved_plainly(const Plan& plan, const Sequence& before, const Sequence& after, int first,
                               int removed) {
  for (const Node& node : plan.nodes) {
    const Store* store = op_if<Store>(node.op);
    if (store == nullptr) continue;
    const Track& track = plan.tracks[store->track];
    const KeyRotation rotation = key_rotation(plan.nodes, node);
    for (int row = 0; row < after.length(); ++row) {
      const int origin = row < first ? row : row + removed;
      const std::vector<std::byte> old_bytes = stored_row(before, track.table, origin);
      const std::vector<std::byte> new_bytes = stored_row(after, track.table, row);
      const int distance = after.positions()[row] - before.positions()[origin];
      for (int head = 0; head < track.heads && !new_bytes.empty(); ++head) {
        const size_t at = (track.page_offset + head * track.head_bytes()) / kPageRows;
        if (!head_moved_plainly(track, rotation, &old_bytes.at(at), &new_bytes[at], distance)) return false;
      }
    }
  }
  return true;
}

}  // namespace khipu
