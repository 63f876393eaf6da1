// Blocks of rows are offered in ascending order and keep that order, so a list needs no sorting.
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/tasks/attention.h"
#include "compute/row_list.h"

namespace khipu::cuda {
namespace {

constexpr int kSelectThreads = SelectTask::kThreads;
constexpr int kDigits = 256;
static_assert(kDigits == kSelectThreads);

// The best `count` of a stream of ranks, in room for twice as many and one more round. The whole block calls.
class BestRanks {
 public:
  KHIPU_DEVICE BestRanks(int count, uint64_t* room, int size = 0) : count_(count), size_(size), ranks_(room) {}

  // rank(index) for each of `offered`.
  template <class Rank>
  KHIPU_DEVICE void offer(int offered, const Rank& rank) {
    for (int first = 0; first < offered; first += kSelectThreads) {
      if (size_ > 2 * count_) keep_best();
      const int index = first + thread_index();
      const uint64_t own = index < offered ? rank(index) : 0;
      append(own, index < offered && own >= least_);
    }
  }

  KHIPU_DEVICE int keep_best() {
    sync_block();
    if (size_ <= count_) return size_;
    least_ = find_least();
    const int before = size_;
    size_ = 0;
    for (int first = 0; first < before; first += kSelectThreads) {
      const int index = first + thread_index();
      const uint64_t own = index < before ? ranks_[index] : 0;
      append(own, index < before && own >= least_);
    }
    sync_block();
    return size_;
  }

 private:
  KHIPU_DEVICE static int* counts() { return reinterpret_cast<int*>(shared_memory()); }

  KHIPU_DEVICE void append(uint64_t rank, bool wanted) {
    const uint32_t lanes = lanes_where(wanted);
    sync_block();
    if (lane_index() == 0) counts()[warp_index()] = count_ones(lanes);
    sync_block();
    for (int warp = 0; warp < kSelectThreads / kWarpLanes; ++warp) {
      if (warp == warp_index() && wanted) ranks_[size_ + count_ones(lanes & ((1U << lane_index()) - 1))] = rank;
      size_ += counts()[warp];
    }
  }

  // The rank in place `count_`, a byte at a time from the top.
  KHIPU_DEVICE uint64_t find_least() const {
    uint64_t found = 0;
    for (int shift = 56, wanted = count_; shift >= 0; shift -= 8) {
      counts()[thread_index()] = 0;
      sync_block();
      for (int index = thread_index(); index < size_; index += kSelectThreads) {
        const uint64_t digits = (ranks_[index] ^ found) >> shift;
        if (digits < kDigits) add_atomically(&counts()[digits], 1);
      }
      sync_block();
      int digit = kDigits - 1;
      for (; counts()[digit] < wanted; --digit) wanted -= counts()[digit];
      const bool takes_all = counts()[digit] == wanted;
      found |= static_cast<uint64_t>(digit) << shift;
      sync_block();
      if (takes_all) break;
    }
    return found;
  }

  int count_, size_;
  uint64_t* ranks_;
  uint64_t least_ = 0;  // that can still be among the best
};

KHIPU_DEVICE size_t first_part(const SelectTask& task) {
  return (size_t{1} * block_index().x * task.lists + block_index().y) * task.parts;
}

struct Search {
  using Task = SelectTask;
  static constexpr int kThreads = kSelectThreads;
  static constexpr int kHeadsAtOnce = 8, kLeastBlocks = 2;

  KHIPU_DEVICE static float score(const Task& task, const std::byte* key) {
    const int token = block_index().x, width = task.track.key_width;
    const bool by_head = task.op.score == Select::Score::kByHead;
    const int end = by_head ? block_index().y + 1 : task.heads;
    float sum = 0;
    for (int first = by_head ? block_index().y : 0; first < end; first += kHeadsAtOnce) {
      float products[kHeadsAtOnce] = {};
      for (int at = 0; at < width; ++at) {
        const float value = read_float(task.track.key_type, key, at);
#pragma unroll
        for (int head = 0; head < kHeadsAtOnce; ++head) {
          if (first + head < end)
            products[head] = fmaf(value, task.queries[token][(first + head) * width + at], products[head]);
        }
      }
      if (by_head) return products[0];
#pragma unroll
      for (int head = 0; head < kHeadsAtOnce; ++head) {
        if (first + head >= end) break;
        const float weight = task.op.score == Select::Score::kWeighted ? task.weights[token][first + head] : 1;
        sum = fmaf(activated(Activation::kRelu, products[head]), weight, sum);
      }
    }
    return sum;
  }

  KHIPU_DEVICE static void run(const Task& task) {
    const int token = block_index().x, part = block_index().z;
    if (token >= *task.tokens) return;
    const Select& op = task.op;
    const TokenPlace place = task.places[token];
    const int visible = (place.row + 1) / task.track.stride;
    const RowList rows = op.candidate_run == 0 ? RowList::of_range(task.first_row, visible)
                                               : RowList::of_runs(task.candidates[token], task.candidate_count,
                                                                  op.candidate_run, visible, /*tail=*/false);
    const int blocks = divide_up(rows.size(), op.block);
    const int share = round_up(divide_up(blocks, task.parts), kThreads), first = part * share;
    BestRanks best(op.count, task.ranks + (first_part(task) + part) * task.room());
    best.offer(std::min(share, blocks - first), [&](int index) {
      const int block = first + index;
      const bool is_sure = blocks <= op.count || block >= blocks - op.newest;
      float highest = is_sure ? INFINITY : -INFINITY;
      for (int at = block * op.block; at < std::min((block + 1) * op.block, rows.size()) && !is_sure; ++at) {
        highest = fmaxf(highest, score(task, task.track.row(place.pages, 0, rows[at]).key));
      }
      return rank_of_block(highest, rows[block * op.block] / op.block);
    });
    const int size = best.keep_best();
    if (thread_index() == 0) task.sizes[first_part(task) + part] = size;
  }
};

struct MergeParts {
  using Task = SelectTask;
  static constexpr int kThreads = kSelectThreads;

  KHIPU_DEVICE static void run(const Task& task) {
    if (block_index().x >= *task.tokens) return;
    uint64_t* ranks = task.ranks + first_part(task) * task.room();
    const int* sizes = task.sizes + first_part(task);
    BestRanks best(task.op.count, ranks, sizes[0]);
    for (int part = 1; part < task.parts; ++part) {
      best.offer(sizes[part], [&](int index) { return ranks[size_t{1} * part * task.room() + index]; });
    }
    const int size = best.keep_best();
    float* list = task.result[block_index().x] + block_index().y * task.op.count;
    for (int index = thread_index(); index < task.op.count; index += kThreads) {
      list[index] = as_entry(index < size ? block_of_rank(ranks[index]) : kNoEntry);
    }
  }
};

}  // namespace

void add_selection_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<Search>(SelectTask::kSearchName));
  kernels.push_back(make_kernel<MergeParts>(SelectTask::kMergeName));
}

}  // namespace khipu::cuda
