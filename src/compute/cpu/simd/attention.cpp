// See twins/attention.cpp. A lane is a stored row for the scores, and a channel for the weighted values, so a query's
// chains of additions are the same alone and among others.
#include "compute/cpu/tasks/attention.h"
#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

static_assert(kPageRows == kMaxTaskRows);

constexpr int kQueriesAtOnce = 6;
constexpr float kMinusInfinity = -__builtin_inff();

int groups_in(int count) { return (count + kTileRows - 1) / kTileRows; }

// Rows of a page.
struct Span {
  int first;
  int end;

  bool empty() const { return first >= end; }
};

class Attention {
 public:
  explicit Attention(const AttentionTask& task)
      : task_(task),
        track_(*task.track),
        key_bytes_(kPageRows * row_bytes(track_.key_type, track_.key_width)),
        value_groups_(groups_in(track_.value_width)),
        rounds_queries_(traits(track_.key_type).quantised()) {}

  void run() {
    for (int query = 0; query < task_.count; ++query) {
      std::memset(task_.sums[query], 0, value_groups_ * kTileRows * sizeof(float));
      task_.parts[query].maximum = kMinusInfinity;
      for (Floats& total : totals_[query]) total = Floats{};
      if (!rounds_queries_) continue;
      round_activations(task_.queries[query], track_.key_width, activation_span(track_.key_type),
                        rounded_queries() + query, task_.count);
    }
    for (page_ = task_.first_page; page_ < task_.end_page; ++page_) {
      const Span rows = seen_by_any(0, task_.count);
      if (rows.empty()) continue;
      open_page(rows.end);
      for (int query = 0; query < task_.count; query += kQueriesAtOnce) {
        attend_page(query, least(task_.count - query, kQueriesAtOnce));
      }
    }
    for (int query = 0; query < task_.count; ++query) task_.parts[query].total = sum_by_halves(totals_[query]);
  }

 private:
  // Rows that multiply_floats can read.
  struct Operand {
    TensorType type;
    const std::byte* bytes;
    size_t row_bytes;
    size_t group_bytes;  // of 16 values
    intptr_t prefetch_ahead;
  };

  ActivationSlice* rounded_queries() const { return reinterpret_cast<ActivationSlice*>(task_.scratch); }

  Span seen_by(int query) const {
    const QueryRange& range = task_.ranges[query];
    return {greatest(range.first - page_ * kPageRows, 0), least(range.end - page_ * kPageRows, kPageRows)};
  }

  // Queries come in the order of their tokens, so neither end of their ranges ever falls.
  Span seen_by_any(int query, int count) const { return {seen_by(query).first, seen_by(query + count - 1).end}; }
  Span seen_by_all(int query, int count) const { return {seen_by(query + count - 1).first, seen_by(query).end}; }

  static Operand operand(TensorType type, const void* bytes, int width, const void* read_next) {
    return {type, static_cast<const std::byte*>(bytes), row_bytes(type, width),
            traits(type).quantised() ? traits(type).block_bytes : row_bytes(type, kTileRows),
            distance(bytes, read_next)};
  }

  void open_page(int rows) {
    const std::byte* keys = task_.pages[page_] + task_.head_offset;
    const std::byte* values = track_.values_in_keys ? keys : keys + key_bytes_;
    const std::byte* next = task_.pages[least(page_ + 1, task_.end_page - 1)] + task_.head_offset;
    const TensorType value_type = track_.values_in_keys ? track_.key_type : track_.value_type;
    const int stored_width = track_.values_in_keys ? track_.key_width : track_.value_width;
    float* scratch = task_.scratch + rounded_query_floats(track_);

    if (rounds_queries_) {
      multiply({.weights = {track_.key_type, keys, groups_in(rows) * kTileRows, track_.key_width},
                .tiles = keys_lie_in_tiles(track_) ? keys : nullptr,
                .tokens = task_.count,
                .slices = rounded_queries(),
                .slice_stride = static_cast<size_t>(task_.count),
                .sums = scores_[0],
                .read_next = track_.values_in_keys ? next : values});
    } else if (keys_lie_in_tiles(track_)) {
      keys_ = operand(track_.key_type, keys, track_.key_width, values);
    } else {
      const int width = groups_in(track_.key_width) * kTileRows;
      const FloatRows decoded{scratch + kPageRows * width, static_cast<size_t>(width)};
      const size_t stored_bytes = row_bytes(track_.key_type, track_.key_width);
      for (int row = 0; row < rows; row += kTileRows) {
        // Rows that serve as values too are all kept. Others pass through one tile's worth, which stays in the cache.
        const FloatRows tile{decoded[track_.values_in_keys ? row : 0], decoded.stride};
        decode_rows(track_.key_type, keys + row * stored_bytes, kTileRows, track_.key_width, tile);
        interleave({TensorType::kF32, reinterpret_cast<const std::byte*>(tile.data), tile.stride * sizeof(float),
                    kTileRows, track_.key_width},
                   reinterpret_cast<std::byte*>(scratch + row * track_.key_width));
      }
      keys_ = operand(TensorType::kF32, scratch, track_.key_width, next);
      scratch = decoded.data;
      if (track_.values_in_keys) {
        values_ = operand(TensorType::kF32, scratch, width, next);
        return;
      }
    }

    // Whole vectors of a row of another width would run past the page.
    if ((traits(value_type).quantised() && task_.count > kQuantisedRows) || stored_width % kTileRows != 0) {
      const int width = groups_in(stored_width) * kTileRows;
      decode_rows(value_type, values, rows, stored_width, {scratch, static_cast<size_t>(width)});
      values_ = operand(TensorType::kF32, scratch, width, next);
    } else {
      values_ = operand(value_type, values, stored_width, next);
    }
  }

  void attend_page(int query, int count) {
    const Span rows = seen_by_any(query, count);
    if (rows.empty()) return;
    const FloatRows scores{scores_[rounds_queries_ ? query : 0], kPageRows};
    if (!rounds_queries_) {
      multiply_floats({.left = {task_.queries[query], task_.queries.stride},
                       .rows = count,
                       .depth = track_.key_width,
                       .right_type = keys_.type,
                       .right = keys_.bytes,
                       .depth_stride = keys_.group_bytes,
                       .group_stride = keys_.row_bytes * kTileRows,
                       .groups = groups_in(rows.end),
                       .prefetch_ahead = keys_.prefetch_ahead,
                       .sums = scores,
                       .from_zero = true});
    }
    for (int i = 0; i < count; ++i) weigh_scores(query + i, scores[i]);

    // A weight of zero would not do for a row that a query cannot see: the row may hold an infinity.
    Span shared = seen_by_all(query, count);
    if (shared.empty()) shared = {kPageRows, kPageRows};
    for (int i = 0; i < count; ++i) {
      add_values(query + i, 1, scores[i], {seen_by(query + i).first, least(seen_by(query + i).end, shared.first)});
    }
    add_values(query, count, scores[0], shared);
    for (int i = 0; i < count; ++i) add_values(query + i, 1, scores[i], {shared.end, seen_by(query + i).end});
  }

  Floats scores_of(const QueryRange& range, int first_row, Floats products) const {
    Floats scores = products * task_.scale;
    if (task_.soft_cap != 0) scores = hyperbolic_tangent(scores / task_.soft_cap) * task_.soft_cap;
    if (task_.positions == nullptr) return scores;
    const Ints distances = load<Ints>(task_.positions + first_row) - range.position;
    scores = fused(broadcast(range.slope), -magnitudes(to_floats(distances)), scores);
    if (range.biases == nullptr) return scores;
    const Ints reach = broadcast(task_.bias_reach);
    const Ints clamped = distances > reach ? reach : kGreater(distances, -reach);
    const Ints entries = clamped + reach;
    return scores + Floats(gather<uint32_t>(range.biases, reinterpret_cast<const std::byte*>(&entries)));
  }

  // Turns a query's products with the page's keys into scores, and returns their maximum in some lane.
  Floats score_page(int query, float* scores, Span rows, int end) const {
    Floats maximum = broadcast(task_.parts[query].maximum);
    if (rows.first == 0 && rows.end == kPageRows && task_.soft_cap == 0 && task_.positions == nullptr) {
      const float scale = task_.scale;
#pragma GCC unroll 16
      for (int at = 0; at < kPageRows; at += kLanes) {
        const Floats score = load<Floats>(scores + at) * scale;
        store(scores + at, score);
        maximum = kGreater(score, maximum);
      }
      return maximum;
    }
    for (int at = 0; at < end; at += kLanes) {
      const Floats unmasked = scores_of(task_.ranges[query], page_ * kPageRows + at, load<Floats>(scores + at));
      const auto seen = Words(lane_numbers() + (at - rows.first)) < rows.end - rows.first;
      const Floats score = seen ? unmasked : broadcast(kMinusInfinity);
      store(scores + at, score);
      maximum = kGreater(score, maximum);
    }
    return maximum;
  }

  // Turns the products into weights, and rescales the query's sums if its maximum has risen.
  [[gnu::flatten]] void weigh_scores(int query, float* scores) {
    const Span rows = seen_by(query);
    if (rows.empty()) return;
    const int end = groups_in(rows.end) * kTileRows;
    const float old_maximum = task_.parts[query].maximum;
    const Floats maximum = across_lanes(score_page(query, scores, rows, end), kGreater);
    Floats totals[kParts];
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) totals[part] = totals_[query][part];
    if (maximum[0] > old_maximum) {
      const Floats factor = exponential(old_maximum - maximum);
#pragma GCC unroll 4
      for (Floats& total : totals) total *= factor;
      float* sums = task_.sums[query];
      for (int at = 0; at < value_groups_ * kTileRows; at += kLanes) store(sums + at, load<Floats>(sums + at) * factor);
      task_.parts[query].maximum = maximum[0];
    }
    for (float* group = scores; group < scores + end; group += kTileRows) {
#pragma GCC unroll 4
      for (int part = 0; part < kParts; ++part) {
        const Floats weights = uncapped_exponential(load<Floats>(group + part * kLanes) - maximum);
        store(group + part * kLanes, weights);
        totals[part] += weights;
      }
    }
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) totals_[query][part] = totals[part];
  }

  void add_values(int query, int count, float* weights, Span rows) const {
    if (rows.empty()) return;
    multiply_floats({.left = {weights + rows.first, kPageRows},
                     .rows = count,
                     .depth = rows.end - rows.first,
                     .right_type = values_.type,
                     .right = values_.bytes + rows.first * values_.row_bytes,
                     .depth_stride = values_.row_bytes,
                     .group_stride = values_.group_bytes,
                     .groups = value_groups_,
                     .prefetch_ahead = values_.prefetch_ahead,
                     .sums = {task_.sums[query], task_.sums.stride},
                     .from_zero = false});
  }

  const AttentionTask& task_;
  const Track& track_;
  const size_t key_bytes_;
  const int value_groups_;
  const bool rounds_queries_;  // then all their scores for a page come at once
  int page_ = 0;
  Operand keys_{};
  Operand values_{};
  Floats totals_[kMaxTaskQueries][kParts];
  alignas(64) float scores_[kMaxTaskQueries + kSpareTokens][kPageRows];
};

}  // namespace

void attend(const AttentionTask& task) { Attention(task).run(); }

}  // namespace khipu::cpu::KHIPU_ISA
