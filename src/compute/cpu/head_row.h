#pragma once

#include <cstring>

#include "compute/cpu/tasks/attention.h"

namespace khipu::cpu {

// Where one head of a token's row lies in its page. Keys go in and out in their cache type.
class HeadRow {
 public:
  HeadRow(const Track& track, int head, int token)
      : track_(track), start_(track.page_offset + head * track.head_bytes()), row_(token % kPageRows / track.stride) {}

  void put_key(const std::byte* key, std::byte* page) const {
    if (keys_lie_in_tiles(track_)) return put_tile_row(track_.key_type, track_.key_width, key, lane(), page + tile());
    std::memcpy(page + key_offset(), key, track_.key_bytes());
  }
  void get_key(const std::byte* page, std::byte* key) const {
    if (keys_lie_in_tiles(track_)) return get_tile_row(track_.key_type, track_.key_width, page + tile(), lane(), key);
    std::memcpy(key, page + key_offset(), track_.key_bytes());
  }
  // Unless the keys lie in tiles.
  size_t key_offset() const { return start_ + row_ * track_.key_bytes(); }
  size_t value_offset() const { return start_ + track_.head_key_bytes() + row_ * track_.value_bytes(); }

 private:
  int lane() const { return row_ % kTileRows; }
  size_t tile() const { return start_ + (row_ - lane()) * track_.key_bytes(); }

  const Track& track_;
  size_t start_;
  int row_;
};

}  // namespace khipu::cpu
