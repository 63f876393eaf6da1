// Attention on the tensor cores. A tile in which a query sees nothing adds exact zeros to its sums, so the queries
// beside it, and with them the tiles that its block visits, change none of its bits.
#include "compute/cuda/kernels/query_rows.h"
#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

constexpr int kTileKeys = AttentionTask::kTileKeys, kSegmentRows = AttentionTask::kSegmentRows;

// Adds a segment to those before it.
struct Merge {
  KHIPU_DEVICE Merge(SoftmaxPart& merged, SoftmaxPart next) {
    const float maximum = fmaxf(merged.maximum, next.maximum);
    earlier = quick_exponential(merged.maximum - maximum);
    later = quick_exponential(next.maximum - maximum);
    merged = {maximum, (*this)(merged.total, next.total)};
  }
  KHIPU_DEVICE float operator()(float merged, float next) const { return fmaf(merged, earlier, next * later); }

  float earlier, later;
};

KHIPU_DEVICE size_t part_index(const AttentionTask& task, int segment, int token, int head) {
  return (size_t{1} * segment * *task.tokens + token) * task.heads + head;
}

// Four threads bring channels [first, first + count) of a row, and zeros up to a multiple of 16. A null row is zeros.
KHIPU_DEVICE void stage_row(TensorType type, const std::byte* row, int first, int count, std::byte* shared) {
  const int member = thread_index() % 4;
  auto* octets = reinterpret_cast<FourWords*>(shared);
  const int known = row == nullptr ? 0 : count / 8;
  for (int octet = known + member; octet < round_up(count, 16) / 8; octet += 4) octets[octet] = {};
  if (row == nullptr) return;
  if (type == TensorType::kF16) {
    for (int octet = member; octet < known; octet += 4)
      start_copy_of_16(shared + 16 * octet, row + 2 * first + 16 * octet);
  } else if (type == TensorType::kBF16) {
    const FloatHalves<TensorType::kBF16> halves{reinterpret_cast<const FourWords*>(row)};
    for (int octet = member; octet < known; octet += 4) octets[octet] = halves.octet(first / 8 + octet);
  } else {
    for (int run = member; run < known / 4; run += 4) {
      const QuantHalves halves(CacheTypes::read(type, row, first / kRunValues + run, nullptr));
#pragma unroll
      for (int octet = 0; octet < 4; ++octet) octets[4 * run + octet] = halves.octet(octet);
    }
  }
}

// A warp has 16 queries, of which a lane holds a share of two.
template <int Slab>
class TiledAttention {
 public:
  using Task = AttentionTask;
  static constexpr int kThreads = 4 * kTileKeys, kLeastBlocks = Slab > 128 ? 2 : 3;

  KHIPU_DEVICE static void run(const Task& task) {
    const int splits = task.keeps_segments_apart() ? task.splits : 1;
    if (block_index().x < *task.tile_count && block_index().z < splits) TiledAttention(task).attend(splits);
  }

 private:
  struct Query {
    int token = 0, head = 0;
    int first = 0, end = 0;
    SoftmaxPart part, merged;  // `part` has only this lane's share of the total
  };

  KHIPU_DEVICE explicit TiledAttention(const Task& task)
      : task_(task),
        tile_(task.tiles[block_index().x]),
        track_head_(block_index().y / task.slabs()),
        first_channel_(block_index().y % task.slabs() * Slab),
        channels_(std::min(task.track.value_width - first_channel_, int{Slab})),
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

  KHIPU_DEVICE std::byte* keys_of(int row) const {
    return shared_memory() + task_.tile_queries * task_.key_pitch() + (row / kTileKeys & 1) * task_.stage_bytes();
  }
  KHIPU_DEVICE std::byte* values_of(int row) const {
    return keys_of(row) + (task_.track.values_in_keys ? 2 * first_channel_ : kTileKeys * task_.key_pitch());
  }

  KHIPU_DEVICE void stage_queries() const {
    const int width = task_.track.key_width;
    for (int index = thread_index() / 4; index < round_up(tile_.count, 16); index += kThreads / 4) {
      const int query = tile_.first + std::min(index, tile_.count - 1);
      const float* from =
          task_.queries[query / task_.group()] + (track_head_ * task_.group() + query % task_.group()) * width;
      auto* pairs = reinterpret_cast<HalfPair*>(shared_memory() + index * task_.key_pitch());
#pragma unroll 4
      for (int at = 2 * (thread_index() % 4); at < round_up(width, 16); at += 8) {
        pairs[at / 2] = at < width ? to_halves(within_halves(from[at]), within_halves(from[at + 1])) : 0;
      }
    }
  }

  // Rows that no query sees may not exist, and are zeros.
  KHIPU_DEVICE void stage_tile(int first_row) const {
    const TrackView& track = task_.track;
    const int index = thread_index() / 4, row = first_row + index;
    const TrackView::Row stored = row >= rows_.first && row < rows_.end ? rows_[row] : TrackView::Row{};
#pragma unroll 1
    for (int side = 0; side < (track.values_in_keys ? 1 : 2); ++side) {
      const bool key = side == 0;
      stage_row(key ? track.key_type : track.value_type, key ? stored.key : stored.value, key ? 0 : first_channel_,
                key ? track.key_width : channels_,
                key ? keys_of(row) + index * task_.key_pitch() : values_of(row) + index * task_.value_pitch());
    }
    end_group_of_copies();
  }

  KHIPU_DEVICE void attend(int splits) {
    const int first_segment = rows_.first / kSegmentRows + block_index().z;
    if (first_segment * kSegmentRows >= rows_.end) return;
    stage_queries();
    for (int segment = first_segment; segment * kSegmentRows < rows_.end; segment += splits) {
      const int first = std::max(segment * kSegmentRows, rows_.first / kTileKeys * kTileKeys);
      const int end = std::min((segment + 1) * kSegmentRows, rows_.end);
      queries_[0].part = queries_[1].part = {-INFINITY, 0};
#pragma unroll
      for (MmaSums& sums : sums_) sums = {};
      // The first round only fetches.
      for (int row = first - kTileKeys; row < end; row += kTileKeys) {
        wait_for_copies<0>();
        sync_block();
        if (row + kTileKeys < end) stage_tile(row + kTileKeys);
        if (row >= first && 16 * warp_index() < tile_.count) add_tile(row);
      }
      write_part<0>(segment, splits > 1);
      write_part<1>(segment, splits > 1);
    }
  }

  KHIPU_DEVICE void add_tile(int first_row) {
    const int lane = lane_index(), pitch = task_.key_pitch();
    const std::byte* query = shared_memory() + (16 * warp_index() + lane % 16) * pitch + lane / 16 * 16;
    const std::byte* key = keys_of(first_row) + (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 16;
    MmaSums scores[kTileKeys / 8] = {};
#pragma unroll 4
    for (int at = 0; at < 2 * task_.track.key_width; at += 32) {
      const FourWords queries = load_matrices(query + at);
#pragma unroll
      for (int sixteen = 0; sixteen < kTileKeys / 16; ++sixteen) {
        const FourWords keys = load_matrices(key + 16 * sixteen * pitch + at);
        multiply_matrices(queries, keys.words[0], keys.words[1], scores[2 * sixteen]);
        multiply_matrices(queries, keys.words[2], keys.words[3], scores[2 * sixteen + 1]);
      }
    }
    FourWords weights[kTileKeys / 16];
    weigh<0>(first_row, scores, weights);
    weigh<1>(first_row, scores, weights);

    const int value_pitch = task_.track.values_in_keys ? pitch : task_.value_pitch();
    const std::byte* value = values_of(first_row) + lane % 16 * value_pitch + lane / 16 * 16;
#pragma unroll
    for (int channel = 0; channel < Slab; channel += 16) {
      if (channel >= channels_) break;
#pragma unroll
      for (int sixteen = 0; sixteen < kTileKeys / 16; ++sixteen) {
        const FourWords values = load_transposed_matrices(value + 16 * sixteen * value_pitch + 2 * channel);
        multiply_matrices(weights[sixteen], values.words[0], values.words[1], sums_[channel / 8]);
        multiply_matrices(weights[sixteen], values.words[2], values.words[3], sums_[channel / 8 + 1]);
      }
    }
  }

  template <int Half>
  KHIPU_DEVICE void weigh(int first_row, MmaSums (&scores)[kTileKeys / 8], FourWords (&weights)[kTileKeys / 16]) {
    Query& query = queries_[Half];
    float maximum = query.part.maximum;
#pragma unroll
    for (int index = 0; index < kTileKeys / 4; ++index) {
      const int row = first_row + index / 2 * 8 + lane_index() % 4 * 2 + index % 2;
      float& score = scores[index / 2].values[2 * Half + index % 2];
      score = row >= query.first && row < query.end ? score_of(task_, query.token, query.head, row, score) : -INFINITY;
      maximum = fmaxf(maximum, score);
    }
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
#pragma unroll
    for (MmaSums& sums : sums_) sums.values[2 * Half] *= kept, sums.values[2 * Half + 1] *= kept;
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
    float* sums = task_.sums + index * task_.track.value_width + first_channel_ + lane_index() % 4 * 2;
#pragma unroll
    for (int value = 0; value < Slab / 4; ++value) {
      if (value / 2 * 8 >= channels_) break;
      float& sum = sums[value / 2 * 8 + value % 2];
      const float own = sums_[value / 2].values[2 * Half + value % 2];
      sum = merges ? merge(sum, own) : own;
    }
  }

  const Task& task_;
  const QueryTile tile_;
  const int track_head_, first_channel_, channels_;
  QueryRows rows_;  // that any of the tile's queries sees
  Query queries_[2];
  MmaSums sums_[Slab / 8];
};

struct MergeParts {
  using Task = AttentionTask;
  static constexpr int kThreads = 128;

  KHIPU_DEVICE static void run(const Task& task) {
    const int token = block_index().x, head = block_index().y, width = task.track.value_width;
    if (token >= *task.tokens) return;
    const QueryRows rows(task, token, head / task.group());
    const int segments =
        task.keeps_segments_apart() ? divide_up(rows.end, kSegmentRows) - rows.first / kSegmentRows : 1;
    const size_t first = part_index(task, 0, token, head), apart = part_index(task, 1, 0, 0);
    for (int at = thread_index(); at < width; at += kThreads) {
      float result = 0;
      if (rows.first < rows.end) {
        SoftmaxPart whole = task.parts[first];
        float sum = task.sums[first * width + at];
#pragma unroll 8
        for (int segment = 1; segment < segments; ++segment) {
          const size_t index = first + segment * apart;
          sum = Merge(whole, task.parts[index])(sum, task.sums[index * width + at]);
        }
        result = sum * final_factor(task, head, whole);
      }
      task.result[token][head * width + at] = result;
    }
  }
};

}  // namespace

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<TiledAttention<64>>(AttentionTask::tiled_name(64)));
  kernels.push_back(make_kernel<TiledAttention<128>>(AttentionTask::tiled_name(128)));
  kernels.push_back(make_kernel<TiledAttention<256>>(AttentionTask::tiled_name(256)));
  kernels.push_back(make_kernel<MergeParts>(AttentionTask::kMergeName));
}

}  // namespace khipu::cuda
