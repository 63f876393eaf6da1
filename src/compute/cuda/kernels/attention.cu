// Attention on the tensor cores. A tile in which a query sees nothing adds exact zeros to its sums, so the queries
// beside it, and with them the tiles that its block visits, change none of its bits.
#include "compute/cuda/kernels/key_tiles.h"
#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/kernels/softmax_parts.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

// A warp has 16 queries, of which a lane holds a share of two.
template <int Slab>
class TiledAttention {
 public:
  using Task = AttentionTask;
  static constexpr int kThreads = KeyTile::kThreads, kLeastBlocks = Slab > 128 ? 2 : 3;
  static constexpr bool kWaitsItself = true;

  KHIPU_DEVICE static void run(const Task& task) {
    const int splits = task.keeps_segments_apart() ? task.splits : 1;
    if (block_index().x < *task.tile_count && block_index().z < splits) TiledAttention(task).attend(splits);
  }

 private:
  struct Query {
    int token = 0, head = 0;
    int first = 0, end = 0;
    SoftmaxPart part, merged;  // `part` has only this lane's share of the total

    KHIPU_DEVICE bool sees(int row) const { return row >= first && row < end; }
  };

  KHIPU_DEVICE explicit TiledAttention(const Task& task)
      : task_(task),
        tile_(task.tiles[*task.tile_count - 1 - block_index().x]),  // the latest queries have the most to do
        track_head_(block_index().y / task.slabs()),
        first_channel_(block_index().y % task.slabs() * Slab),
        channels_(std::min(task.track.value_width - first_channel_, int{Slab})),
        copies_tiles_(lies_in_tiles(task)),
        rows_(task, (tile_.first + tile_.count - 1) / task.group(), track_head_) {
    if (!task.gathers) rows_.first = task.sights[tile_.first / task.group()].first;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int index = 16 * warp_index() + 8 * half + lane_index() / 4;
      if (index >= tile_.count) continue;
      Query& query = queries_[half];
      query.token = (tile_.first + index) / task.group();
      query.head = track_head_ * task.group() + (tile_.first + index) % task.group();
      query.first = task.gathers ? 0 : task.sights[query.token].first;
      query.end = task.gathers ? rows_.end : task.sights[query.token].end;
    }
  }

  // A tile of keys on the block's way through its segments.
  struct Visit {
    int row = 0, slot = 0;
  };

  KHIPU_DEVICE void advance(Visit& visit, int splits) const {
    visit.row += kTileKeys;
    if (visit.row % kSegmentRows == 0) visit.row += (splits - 1) * kSegmentRows;
    if (++visit.slot == task_.slots) visit.slot = 0;
  }

  KHIPU_DEVICE std::byte* keys_of(int slot) const {
    return shared_memory() + task_.tile_queries * task_.key_pitch() + slot * task_.slot_bytes();
  }
  KHIPU_DEVICE std::byte* values_of(int slot) const {
    return keys_of(slot) + (task_.track.values_in_keys ? 2 * first_channel_ : kTileKeys * task_.key_pitch());
  }

  // A warp brings its own. Those past the last are the step's first, and see no row.
  KHIPU_DEVICE void stage_queries() const {
    const int width = task_.track.key_width;
    const auto row_of = [&](int half) {
      return in_global(task_.queries[queries_[half].token]) + queries_[half].head * width;
    };
    const float* from[] = {row_of(0), row_of(1)};
    const int index = 16 * warp_index() + lane_index() / 4;
#pragma unroll 4
    for (int at = 4 * (lane_index() % 4); at < round_up(width, 16); at += 16) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const FourWords four = at < width ? *reinterpret_cast<const FourWords*>(from[half] + at) : FourWords{};
        const auto value = [&](int word) { return within_halves(std::bit_cast<float>(four.words[word])); };
        *reinterpret_cast<uint64_t*>(shared_memory() + (index + 8 * half) * task_.key_pitch() + 2 * at) =
            to_halves(value(0), value(1)) | uint64_t{to_halves(value(2), value(3))} << 32;
      }
    }
  }

  KHIPU_DEVICE void stage_tile(Visit visit) const {
    const KeyTile tile{visit.row, first_channel_, channels_, keys_of(visit.slot), values_of(visit.slot)};
    const bool is_whole = copies_tiles_ && visit.row >= rows_.first && visit.row + kTileKeys <= rows_.end;
    is_whole ? tile.copy_whole(task_, rows_) : tile.stage_by_rows(task_, rows_);
  }

  KHIPU_DEVICE void attend(int splits) {
    const int first_segment = rows_.first / kSegmentRows + block_index().z;
    Visit used{std::max(first_segment * kSegmentRows, rows_.first / kTileKeys * kTileKeys)}, fetched = used;
    if (used.row >= rows_.end) return;
    if (!task_.gathers && tile_.count <= 16) prefetch_segment(task_, rows_, used.row);
    wait_for_earlier_launches();
    const bool has_queries = 16 * warp_index() < tile_.count;
    // The first rounds only fetch.
    for (int round = 1 - task_.slots; used.row < rows_.end;) {
      const int segment = used.row / kSegmentRows, end = std::min((segment + 1) * kSegmentRows, rows_.end);
      queries_[0].part = queries_[1].part = {-INFINITY, 0};
#pragma unroll
      for (MmaSums& sums : sums_) sums = {};
#pragma unroll 1
      for (; used.row < end; ++round) {
        if (round >= 0) {
          wait_for_copies(task_.slots - 2);
          sync_block();
        }
        if (fetched.row < rows_.end) stage_tile(fetched);
        end_group_of_copies();
        advance(fetched, splits);
        if (round == -1 && has_queries) stage_queries();
        if (round >= 0 && has_queries) add_tile(used);
        if (round >= 0) advance(used, splits);
      }
      write_part<0>(segment, splits > 1);
      write_part<1>(segment, splits > 1);
    }
  }

  KHIPU_DEVICE void add_tile(Visit visit) {
    const int lane = lane_index(), pitch = task_.key_pitch();
    const std::byte* query = shared_memory() + (16 * warp_index() + lane % 16) * pitch + lane / 16 * 16;
    const std::byte* key = keys_of(visit.slot) + (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 16;
    MmaSums scores[kTileKeys / 8] = {};
    const auto add_sixteen_channels = [&](int at) {
      const FourWords queries = load_matrices(query + at);
#pragma unroll
      for (int sixteen = 0; sixteen < kTileKeys / 16; ++sixteen) {
        const FourWords keys = load_matrices(key + 16 * sixteen * pitch + at);
        multiply_matrices(queries, keys.words[0], keys.words[1], scores[2 * sixteen]);
        multiply_matrices(queries, keys.words[2], keys.words[3], scores[2 * sixteen + 1]);
      }
    };
    // Without branches between them, loads run ahead of the MMAs.
    if (task_.track.key_width == Slab) {
#pragma unroll
      for (int at = 0; at < 2 * Slab; at += 32) add_sixteen_channels(at);
    } else {
#pragma unroll 4
      for (int at = 0; at < 2 * task_.track.key_width; at += 32) add_sixteen_channels(at);
    }
    finish_scores(visit.row, scores);
    FourWords weights[kTileKeys / 16];
    const float kept[] = {weigh<0>(scores, weights), weigh<1>(scores, weights)};
    if (kept[0] != 1 || kept[1] != 1) {
#pragma unroll
      for (int value = 0; value < Slab / 2; ++value) sums_[value / 4].values[value % 4] *= kept[value % 4 / 2];
    }

    const int value_pitch = task_.track.values_in_keys ? pitch : task_.value_pitch();
    const std::byte* value = values_of(visit.slot) + lane % 16 * value_pitch + lane / 16 * 16;
    channels_ == Slab ? add_values(weights, value, value_pitch, Slab)
                      : add_values(weights, value, value_pitch, channels_);
  }

  KHIPU_DEVICE void add_values(const FourWords (&weights)[kTileKeys / 16], const std::byte* value, int pitch,
                               int channels) {
#pragma unroll
    for (int sixteen = 0; sixteen < kTileKeys / 16; ++sixteen) {
#pragma unroll
      for (int channel = 0; channel < Slab; channel += 16) {
        if (channel >= channels) break;
        const FourWords values = load_transposed_matrices(value + 16 * sixteen * pitch + 2 * channel);
        multiply_matrices(weights[sixteen], values.words[0], values.words[1], sums_[channel / 8]);
        multiply_matrices(weights[sixteen], values.words[2], values.words[3], sums_[channel / 8 + 1]);
      }
    }
  }

  KHIPU_DEVICE void finish_scores(int first_row, MmaSums (&scores)[kTileKeys / 8]) const {
    // body(query, row, score)
    const auto for_scores = [&](const auto& body) {
#pragma unroll
      for (int index = 0; index < kTileKeys / 2; ++index) {
        body(queries_[index % 4 / 2], first_row + index / 4 * 8 + lane_index() % 4 * 2 + index % 2,
             scores[index / 4].values[index % 4]);
      }
    };
    if (!only_scales(task_)) {
      return for_scores([&](const Query& query, int row, float& score) {
        score = query.sees(row) ? score_of(task_, query.token, query.head, row, score) : -INFINITY;
      });
    }
    for_scores([&](const Query& /*query*/, int /*row*/, float& score) { score *= task_.scale; });
    if (first_row >= std::max(queries_[0].first, queries_[1].first) &&
        first_row + kTileKeys <= std::min(queries_[0].end, queries_[1].end))
      return;
    for_scores([&](const Query& query, int row, float& score) { score = query.sees(row) ? score : -INFINITY; });
  }

  // Returns what the query's earlier sums are to be multiplied by.
  template <int Half>
  KHIPU_DEVICE float weigh(const MmaSums (&scores)[kTileKeys / 8], FourWords (&weights)[kTileKeys / 16]) {
    Query& query = queries_[Half];
    float maximum = query.part.maximum;
#pragma unroll
    for (const MmaSums& eight : scores)
      maximum = fmaxf(maximum, fmaxf(eight.values[2 * Half], eight.values[2 * Half + 1]));
    maximum = over_lanes<4>(maximum, Maximum());
    const float base = maximum == -INFINITY ? 0 : maximum;
    const float kept = quick_exponential(query.part.maximum - base);
    query.part = {maximum, query.part.total * kept};
#pragma unroll
    for (int eight = 0; eight < kTileKeys / 8; ++eight) {
      const float first = quick_exponential(scores[eight].values[2 * Half] - base);
      const float second = quick_exponential(scores[eight].values[2 * Half + 1] - base);
      query.part.total += first + second;
      weights[eight / 2].words[eight % 2 * 2 + Half] = to_halves(first, second);
    }
    // Before its first row it has only zeros.
    return maximum == -INFINITY ? 1 : kept;
  }

  template <int Half>
  KHIPU_DEVICE void write_part(int segment, bool apart) {
    Query& query = queries_[Half];
    const SoftmaxPart part{query.part.maximum, over_lanes<4>(query.part.total, Sum())};
    const int later = segment - query.first / kSegmentRows;
    if (later < 0 || std::max(segment * kSegmentRows, query.first) >= query.end) return;
    const bool merges = later > 0 && !apart;
    const Merge merge(query.merged, part);
    if (!merges) query.merged = part;
    const size_t index = part_index(task_, apart ? later : 0, query.token, query.head);
    if (lane_index() % 4 == 0 && first_channel_ == 0) task_.parts[index] = query.merged;
    auto* sums = reinterpret_cast<TwoFloats*>(task_.sums + index * task_.track.value_width + first_channel_);
    sums += lane_index() % 4;
    // Some at a time, with their loads first.
    constexpr int kAtOnce = 8;
#pragma unroll
    for (int first = 0; first < Slab / 8; first += kAtOnce) {
      TwoFloats earlier[kAtOnce] = {};
#pragma unroll
      for (int own = 0; own < kAtOnce; ++own) {
        if (merges && 8 * (first + own) < channels_) earlier[own] = sums[4 * (first + own)];
      }
#pragma unroll
      for (int own = 0; own < kAtOnce; ++own) {
        const TwoFloats two{sums_[first + own].values[2 * Half], sums_[first + own].values[2 * Half + 1]};
        if (8 * (first + own) < channels_) sums[4 * (first + own)] = merges ? merge(earlier[own], two) : two;
      }
    }
  }

  const Task& task_;
  const QueryTile tile_;
  const int track_head_, first_channel_, channels_;
  const bool copies_tiles_;
  QueryRows rows_;  // that any of the tile's queries sees
  Query queries_[2];
  MmaSums sums_[Slab / 8];
};

}  // namespace

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<TiledAttention<64>>(AttentionTask::tiled_name(64)));
  kernels.push_back(make_kernel<TiledAttention<128>>(AttentionTask::tiled_name(128)));
  kernels.push_back(make_kernel<TiledAttention<256>>(AttentionTask::tiled_name(256)));
}

}  // namespace khipu::cuda
