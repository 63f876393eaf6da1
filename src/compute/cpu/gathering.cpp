#include "compute/cpu/gathering.h"

#include <cstring>

#include "compute/cpu/head_row.h"

namespace khipu::cpu {

Track gathered_track(const Track& track) {
  Track copies = track;
  copies.heads = copies.stride = 1;
  copies.page_offset = 0;
  return copies;
}

void GatheredRows::copy(int first, int count, const Track& copies, std::byte* const* pages) const {
  for (int index = 0; index < count; ++index) {
    const int past_recent = first + index - recent.rows.size();
    const Track& track = past_recent < 0 ? *recent.track : *chosen.track;
    const int token = track.token_of(past_recent < 0 ? recent.rows[first + index] : chosen.rows[past_recent]);
    const std::byte* from = step->pages_of(sequence, track.table)[token / kPageRows];
    const HeadRow source(track, head, token);
    const HeadRow target(copies, 0, index);
    std::byte* to = pages[index / kPageRows];
    std::memcpy(to + target.key_offset(), from + source.key_offset(), track.key_bytes());
    std::memcpy(to + target.value_offset(), from + source.value_offset(), track.value_bytes());
  }
}

}  // namespace khipu::cpu
