#pragma once

#include <cstring>

#include "compute/cpu/tasks/attention.h"

namespace khipu::cpu {

// Where one head of one row lies in a page. Keys go in and out in their cache type.
class HeadRow {
 public:
  HeadRow(const Track& track, int head, int row)
      : track_(track), start_(track.page_offset + head * track.head_bytes()), row_(row) {}

  void put_key(const std::byte* key, std::byte* page) const {
    if (keys_lie_in_tiles(track_)) return put_tile_row(track_.key_type, track_.key_width, key, lane(), page + tile());
    std::memcpy(page + start_ + row_ * track_.key_bytes(), key, track_.key_bytes());
  }
  void get_key(const std::byte* page, std::byte* key) const {
    if (keys_lie_in_tiles(track_)) return get_tile_row(track_.key_type, track_.key_width, page + tile(), lane(), key);
    std::memcpy(key, page + start_ + row_ * track_.key_bytes(), track_.key_bytes());
  }
  size_t value_offset() const { return start_ + track_.head_key_bytes() + row_ * track_.value_bytes(); }

 private:
  int lane() const { return row_ % kTileRows; }
  size_t tile() const { return start_ + (row_ - lane()) * track_.key_bytes(); }

  const Track& track_;
  size_t start_;
  int row_;
};

}  // namespace khipu::cpu
