// Products of a few tokens, where reading the weights is all that counts. Each warp streams one segment of the block's
// tile through slots of its own, which it fills while the launches before still run.
#include "compute/cuda/kernels/batches.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/kernels/tile_step.h"

namespace khipu::cuda {
namespace {

template <TensorType Type>
class StreamedProduct {
 public:
  using Task = ProductTask;
  static constexpr int kThreads = kMaxSegments * kWarpLanes;
  // With more, they would spill registers.
  static constexpr int kLeastBlocks = Type == kAnyType ? 1 : Type == TensorType::kQ5_K ? 2 : 3;
  static constexpr bool kWaitsItself = true;

  KHIPU_DEVICE static void run(const Task& task) {
    const ProductEnds ends = task.ends[block_index().z];
    const BlockShare share = find_share(task, kTileTokens, task.tile_results());
    if (share.batch.count == 0) return;
    StreamedProduct segment(task, share);
    const bool sums = warp_index() < task.segments();
    for (int slot = 0; sums && slot < task.slots; ++slot) segment.fetch(segment.first_ + slot, slot);

    // Two warps finish the tile: one the even tokens, and one the odd.
    const int odd = warp_index() % 2, token = lane_index() % 4 * 2 + odd;
    const bool finishes = warp_index() < 2 && token < share.batch.count;
    const LaneResults results(task, share, ends, 0);
    wait_for_earlier_launches();
    const float factor = finishes ? ends.rounded.factors[share.batch.first + token] : 0;
    if (sums) segment.sum(ends.rounded, share.batch);
    sync_block();
    if (!finishes) return;
    float upper = 0, lower = 0;
#pragma unroll
    for (int index = 0; index < kMaxSegments; ++index) {
      if (index >= task.segments()) break;
      const float* own = reinterpret_cast<const float*>(memory_of(task, index)) + odd * kWarpLanes;
      upper += own[lane_index()];
      lower += own[2 * kWarpLanes + lane_index()];
    }
    task.gating.applies ? results.write<true>(token, finishes, factor, upper, lower)
                        : results.write<false>(token, finishes, factor, upper, lower);
  }

 private:
  using Step = TileStep<Type>;

  KHIPU_DEVICE static std::byte* memory_of(const Task& task, int segment) {
    return shared_memory() + segment * task.segment_bytes();
  }

  KHIPU_DEVICE StreamedProduct(const Task& task, const BlockShare& share)
      : task_(task),
        chunks_(Step::chunks(task)),
        first_(warp_index() * task.segment_steps() / chunks_.steps),
        end_(std::min((warp_index() + 1) * task.segment_steps(), task.steps()) / chunks_.steps),
        memory_(memory_of(task, warp_index())),
        tile_(tile_of(task, chunks_, share, 1, 0)) {}

  KHIPU_DEVICE std::byte* chunk_in(int slot) const { return memory_ + slot * chunks_.tile_bytes(); }

  KHIPU_DEVICE void fetch(int chunk, int slot) const {
    if (chunk < end_) {
      const std::byte* from = tile_ + chunk * chunks_.tile_bytes() + 16 * lane_index();
      std::byte* to = chunk_in(slot) + 16 * lane_index();
#pragma unroll
      for (int at = 0; at < chunks_.tile_bytes(); at += 16 * kWarpLanes) {
        if (at + 16 * kWarpLanes <= chunks_.tile_bytes() || at + 16 * lane_index() < chunks_.tile_bytes())
          start_copy_of_16(to + at, from + at);
      }
    }
    end_group_of_copies();
  }

  KHIPU_DEVICE void sum(const RoundedRows& rounded, Batch batch) const {
    const bool has_token = lane_index() / 4 < batch.count;
    const auto* next =
        reinterpret_cast<const FourWords*>(in_global(rounded.tile_at(first_ * chunks_.steps, batch.first)));
    next += lane_index();
    // Each octet is loaded a step before it is used.
    FourWords tokens[4] = {};
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) {
      if (has_token) tokens[octet] = next[octet * kWarpLanes];
    }
    MmaSums sums = {};
#pragma unroll 1
    for (int chunk = first_, slot = 0; chunk < end_; ++chunk, slot = slot + 1 == task_.slots ? 0 : slot + 1) {
      wait_for_copies(task_.slots - 1);
      sync_warp();
#pragma unroll Step::kKnownSteps
      for (int step = 0; step < chunks_.steps; ++step) {
        next += rounded.tiles * (kStepTokenBytes / 16);
        add_step(slot, step, tokens, has_token && (step + 1 < chunks_.steps || chunk + 1 < end_), next, sums);
      }
      sync_warp();
      fetch(chunk + task_.slots, slot);
    }
#pragma unroll
    for (int value = 0; value < 4; ++value) {
      reinterpret_cast<float*>(memory_)[value * kWarpLanes + lane_index()] = sums.values[value];
    }
  }

  KHIPU_DEVICE void add_step(int slot, int step, FourWords (&tokens)[4], bool has_next, const FourWords* next,
                             MmaSums& sums) const {
    const Step stored(task_, chunk_in(slot), step);
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) {
      const OctetFragments weights = stored.octet(octet);
      multiply_matrices(weights.halves[0], tokens[octet].words[0], tokens[octet].words[1], sums);
      multiply_matrices(weights.halves[1], tokens[octet].words[2], tokens[octet].words[3], sums);
      if (has_next) tokens[octet] = next[octet * kWarpLanes];
    }
  }

  const Task& task_;
  const Chunks chunks_;
  const int first_, end_;  // chunks
  std::byte* const memory_;
  const std::byte* const tile_;
};

}  // namespace

void add_streamed_product_kernels(std::vector<Kernel>& kernels) {
  for_kernel_types([&](auto type) {
    kernels.push_back(make_kernel<StreamedProduct<type>>(ProductTask::kernel_name(kStreamedShape, type)));
  });
}

}  // namespace khipu::cuda
