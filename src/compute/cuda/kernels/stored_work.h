// Row work that writes or reads rows of another type than floats: tables and tracks.
#pragma once

#include "base/float16.h"
#include "compute/cuda/kernels/row_team.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {

KHIPU_DEVICE void apply(const LookupWork& work, int row) {
  const int runs = divide_up(work.columns, kRunValues);
  for_each(work.count * runs, [&](int index) {
    const int wanted = work.rows[row * work.count + index / runs];
    float* result = work.result[row] + index / runs * work.columns + index % runs * kRunValues;
    const TypedRow stored{work.type, work.table + std::max(wanted, 0) * work.row_bytes, work.columns, work.codebook};
    for_values<AllTypes>(stored, index % runs,
                         [&](int at, float value) { result[at] = wanted < 0 ? 0 : value * work.factor; });
  });
}

// Fits a scale, and perhaps a minimum, to a block of 32 values. It starts from their range, and then takes the least
// squares line through the levels that they fall on.
class CacheBlock {
 public:
  KHIPU_DEVICE CacheBlock(TensorType type, const float* values)
      : values_(values),
        bits_(type == TensorType::kQ8_0                                ? 8
              : type == TensorType::kQ5_0 || type == TensorType::kQ5_1 ? 5
                                                                       : 4),
        has_min_(type == TensorType::kQ4_1 || type == TensorType::kQ5_1),
        uneven_(type == TensorType::kIQ4_NL) {
    float lowest = values[0], highest = values[0];
    for (int at = 1; at < kRunValues; ++at) lowest = fminf(lowest, values[at]), highest = fmaxf(highest, values[at]);
    if (has_min_) {
      set_line((highest - lowest) / level((1 << bits_) - 1), lowest);
    } else {
      set_line((highest > -lowest ? highest : lowest) / level(0), 0);
    }
    refit();
  }

  KHIPU_DEVICE int bytes() const { return (has_min_ ? 4 : 2) + 4 * bits_; }

  KHIPU_DEVICE void write(std::byte* block) const {
    auto* next = reinterpret_cast<uint16_t*>(block);
    const HalfPair line = to_halves(scale_, min_);
    *next++ = line & 0xffff;
    if (has_min_) *next++ = line >> 16;
    uint16_t* quants = next + (bits_ == 5 ? 2 : 0);
    uint32_t fifth_bits = 0;
    for (int at = 0; at < 16; at += 2) {
      const uint32_t early = code(at) | code(at + 1) << 8, late = code(at + 16) | code(at + 17) << 8;
      if (bits_ == 8) quants[at / 2 + 8] = late ^ 0x8080;
      quants[at / 2] = bits_ == 8 ? early ^ 0x8080 : (early & 0x0f0f) | (late & 0x0f0f) << 4;
      const uint32_t both = early >> 4 | late << 12;
      fifth_bits |= ((both & 0x10001) | (both >> 7 & 0x20002)) << at;
    }
    if (bits_ == 5) next[0] = fifth_bits & 0xffff, next[1] = fifth_bits >> 16;
  }

 private:
  KHIPU_DEVICE float level(int code) const {
    if (uneven_) return static_cast<float>(static_cast<int>(look_up<kIq4Table>(code) & 255) - 128);
    return static_cast<float>(has_min_ ? code : code - (1 << (bits_ - 1)));
  }

  KHIPU_DEVICE int code(int at) const {
    const float wanted = scale_ == 0 ? 0 : (values_[at] - min_) / scale_;
    if (!uneven_)
      return static_cast<int>(fminf(fmaxf(rintf(wanted) - level(0), 0), static_cast<float>((1 << bits_) - 1)));
    int found = 0;
    for (int step = 8; step > 0; step /= 2)
      found += 2 * wanted > level(found + step - 1) + level(found + step) ? step : 0;
    return found;
  }

  // As they will be read back.
  KHIPU_DEVICE void set_line(float scale, float min) {
    const HalfPair line = to_halves(within_halves(scale), within_halves(min));
    scale_ = from_half(line & 0xffff);
    min_ = from_half(line >> 16);
  }

  KHIPU_DEVICE void refit() {
    float levels = 0, squares = 0, values = 0, products = 0;
    for (int at = 0; at < kRunValues; ++at) {
      const float own = level(code(at));
      levels += own;
      squares += own * own;
      values += values_[at];
      products += own * values_[at];
    }
    const float mean_level = has_min_ ? levels / kRunValues : 0;
    const float spread = squares - mean_level * levels;
    const float scale = (products - mean_level * values) / spread;
    if (spread > 0) set_line(scale, has_min_ ? values / kRunValues - scale * mean_level : 0);
  }

  const float* values_;
  int bits_;
  bool has_min_, uneven_;
  float scale_ = 0, min_ = 0;
};

// F16 saturates, since attention's MMAs would spread an infinity to queries that do not see it.
KHIPU_DEVICE void write_float(TensorType type, std::byte* row, int index, float value) {
  if (type == TensorType::kF32) return void(reinterpret_cast<float*>(row)[index] = value);
  reinterpret_cast<uint16_t*>(row)[index] =
      type == TensorType::kF16 ? to_halves(within_halves(value), 0) : float_to_bf16(value);
}

// place(head) is where that head's row starts.
template <class Place>
KHIPU_DEVICE void encode_heads(TensorType type, const float* values, int heads, int width, const Place& place) {
  if (!is_float(type)) {
    return for_each(heads * width / kRunValues, [&](int index) {
      const CacheBlock block(type, values + index * kRunValues);
      block.write(place(index * kRunValues / width) + index % (width / kRunValues) * block.bytes());
    });
  }
  for_floats(values, heads * width,
             [&](int index, float value) { write_float(type, place(index / width), index % width, value); });
}

KHIPU_DEVICE void apply(const StoreWork& work, int row) {
  const TrackView& track = work.track;
  const TokenPlace place = work.places[row];
  if ((place.row + 1) % track.stride != 0) return;
  for (int side = 0; side < (track.values_in_keys ? 1 : 2); ++side) {
    const bool keys = side == 0;
    encode_heads(keys ? track.key_type : track.value_type, keys ? work.keys[row] : work.values[row], track.heads,
                 keys ? track.key_width : track.value_width, [&](int head) {
                   const TrackView::Row stored = track.stored_by(place.pages, head, place.row);
                   return keys ? stored.key : stored.value;
                 });
  }
}

KHIPU_DEVICE void apply(const RecallWork& work, int row) {
  const TokenPlace place = work.places[row];
  float* result = work.result[row];
  if (place.row == 0) return for_each(work.track.key_width, [&](int at) { result[at] = 0; });
  const TypedRow stored{work.track.key_type, work.track.stored_by(place.pages, 0, place.row - 1).key,
                        work.track.key_width};
  for_each(divide_up(stored.width, kRunValues), [&](int run) {
    for_values<CacheTypes>(stored, run, [&](int at, float value) { result[run * kRunValues + at] = value; });
  });
}

KHIPU_DEVICE void apply(const PoolWork& work, int row) {
  const TokenPlace last = work.places[row];
  const int halves = work.overlaps ? 2 : 1, gates = halves * work.width;
  const int first = std::max(last.row + 1 - work.group * halves, 0);
  for_each(work.width, [&](int at) {
    if ((last.row + 1) % work.group != 0) return void(work.result[row][at] = 0);
    const auto channel = [&](int token) {
      return at + (work.overlaps && last.row - token < work.group ? work.width : 0);
    };
    const auto stored = [&](int token) {
      return reinterpret_cast<const float*>(work.track.stored_by(last.pages, 0, token).key);
    };
    const auto gate = [&](int token) {
      const float own = work.gated ? stored(token)[gates + channel(token)] : 0;
      return work.biases == nullptr ? own : own + work.biases[token % work.group * gates + channel(token)];
    };
    float maximum = -INFINITY, total = 0, sum = 0;
    for (int token = first; token <= last.row; ++token) maximum = fmaxf(maximum, gate(token));
    for (int token = first; token <= last.row; ++token) {
      const float weight = exponential(gate(token) - maximum);
      total += weight;
      sum += stored(token)[channel(token)] * weight;
    }
    work.result[row][at] = sum / total;
  });
}

}  // namespace khipu::cuda
