#include "compute/cpu/cpu_device.h"
#include "compute/cpu/head_row.h"
#include "compute/cpu/twins/twins.h"
#include "compute/ops/attention.h"
#include "compute/ops/positions.h"
#include "compute/rotation.h"
#include "formats/blocks.h"

#include <cmath>
#include <utility>

namespace khipu::cpu {
namespace {

class CpuRowCodec final : public RowCodec {
 public:
  explicit CpuRowCodec(const Plan& plan) : tracks_(plan.tracks), rotations_(plan.tracks.size()) {
    for (const Node& node : plan.nodes) {
      if (const Store* store = op_if<Store>(node.op)) rotations_[store->track] = key_rotation(plan.nodes, node);
    }
  }

  void read(int table, const std::byte* page, int row, std::byte* bytes) const override {
    for_heads(table, row, [&](const Track& track, int head, size_t offset) {
      const HeadRow place(track, head, row);
      place.get_key(page, bytes + offset);
      std::memcpy(bytes + offset + track.key_bytes(), page + place.value_offset(), track.value_bytes());
    });
  }

  void write(int table, const std::byte* bytes, std::byte* page, int row) const override {
    for_heads(table, row, [&](const Track& track, int head, size_t offset) {
      const HeadRow place(track, head, row);
      place.put_key(bytes + offset, page);
      std::memcpy(page + place.value_offset(), bytes + offset + track.key_bytes(), track.value_bytes());
    });
  }

  void shift(int table, std::byte* bytes, int distance) const override {
    std::vector<float> key, turned, angles;
    const RopeAngles* angles_of = nullptr;
    for_heads(table, /*row=*/0, [&](const Track& track, int /*head*/, size_t offset) {
      const KeyRotation& rotation = rotations_[&track - tracks_.data()];
      if (rotation.rope == nullptr) return;
      if (std::exchange(angles_of, rotation.angles) != rotation.angles) angles = turns(*rotation.angles, distance);
      key.resize(track.key_width);
      dequantize(track.key_type, bytes + offset, key);
      turned = key;
      const int first = rotation.rope->first_channel;
      twins::kernels().rows.rotate(rotation.rope->pairing == Rope::Pairing::kAdjacent, angles.data(),
                                   static_cast<int>(angles.size() / 2), key.data() + first, turned.data() + first);
      quantize_for_cache(track.key_type, turned, bytes + offset);
    });
  }

 private:
  // visit(track, head, where the head starts in a row's bytes)
  template <class Visit>
  void for_heads(int table, int row, const Visit& visit) const {
    size_t offset = 0;
    for (const Track& track : tracks_) {
      if (track.table != table || !track.is_stored_by(row)) continue;
      for (int head = 0; head < track.heads; ++head, offset += track.key_bytes() + track.value_bytes()) {
        visit(track, head, offset);
      }
    }
  }

  // Without the op's magnitude, which the keys hold already.
  static std::vector<float> turns(const RopeAngles& op, int distance) {
    const size_t pairs = op.frequencies.size();
    std::vector<float> angles(2 * pairs);
    for (size_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(op.frequencies[pair]) * distance;
      angles[pair] = static_cast<float>(std::cos(angle));
      angles[pairs + pair] = static_cast<float>(std::sin(angle));
    }
    return angles;
  }

  std::vector<Track> tracks_;
  std::vector<KeyRotation> rotations_;
};

}  // namespace

std::unique_ptr<RowCodec> make_row_codec(const Plan& plan) { return std::make_unique<CpuRowCodec>(plan); }

}  // namespace khipu::cpu
