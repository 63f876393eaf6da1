// Products of a few tokens, where reading the weights is all that counts. Each warp streams one segment of the block's
// tiles through slots of its own, which it fills while the launches before still run.
#include "compute/cuda/kernels/batches.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/kernels/tile_step.h"

namespace khipu::cuda {
namespace {

template <TensorType Type, int Tiles>
class StreamedProduct {
 public:
  using Task = ProductTask;
  static constexpr int kThreads = kMaxSegments * kWarpLanes;
  static constexpr int kLeastBlocks = Type == kAnyType ? 1 : Tiles == 1 ? 3 : 2;
  static constexpr bool kWaitsItself = true;

  KHIPU_DEVICE static void run(const Task& task) {
    const ProductEnds ends = task.ends[block_index().z];
    const BlockShare share = find_share(task, kTileTokens, Tiles * task.tile_results());
    if (share.batch.count == 0) return;
    StreamedProduct segment(task, share);
    const bool sums = warp_index() < task.segments();
    for (int slot = 0; sums && slot < task.slots; ++slot) segment.fetch(segment.first_ + slot, slot);

    // Two warps finish each tile: one the even tokens, and one the odd.
    const int tile = warp_index() / 2, odd = warp_index() % 2, token = lane_index() % 4 * 2 + odd;
    const bool finishes = tile < Tiles && token < share.batch.count;
    const LaneResults results(task, share, ends, tile);
    wait_for_earlier_launches();
    const float factor = finishes ? ends.rounded.factors[share.batch.first + token] : 0;
    if (sums) segment.sum(ends.rounded, share.batch);
    sync_block();
    if (!finishes) return;
    float upper = 0, lower = 0;
#pragma unroll
    for (int index = 0; index < kMaxSegments; ++index) {
      if (index >= task.segments()) break;
      const float* own = reinterpret_cast<const float*>(memory_of(task, index)) + (4 * tile + odd) * kWarpLanes;
      upper += own[lane_index()];
      lower += own[2 * kWarpLanes + lane_index()];
    }
    task.gating.applies ? results.write<true>(token, finishes, factor, upper, lower)
                        : results.write<false>(token, finishes, factor, upper, lower);
  }

 private:
  using Step = TileStep<Type>;

  KHIPU_DEVICE static std::byte* memory_of(const Task& task, int segment) {
    return shared_memory() + segment * task.segment_bytes({kTileTokens, Tiles});
  }

  KHIPU_DEVICE StreamedProduct(const Task& task, const BlockShare& share)
      : task_(task),
        chunks_(Step::chunks(task)),
        first_(warp_index() * task.segment_steps() / chunks_.steps),
        end_(std::min((warp_index() + 1) * task.segment_steps(), task.steps()) / chunks_.steps),
        memory_(memory_of(task, warp_index())) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) tiles_[tile] = tile_of(task, chunks_, share, Tiles, tile);
  }

  KHIPU_DEVICE std::byte* chunk_in(int slot, int tile) const {
    return memory_ + (slot * Tiles + tile) * chunks_.tile_bytes();
  }

  // A tile that does not exist is not fetched. Whatever lies in its place reaches only sums that are not written.
  KHIPU_DEVICE void fetch(int chunk, int slot) const {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      if (chunk >= end_ || tiles_[tile] == nullptr) break;
      const std::byte* from = tiles_[tile] + chunk * chunks_.tile_bytes() + 16 * lane_index();
      std::byte* to = chunk_in(slot, tile) + 16 * lane_index();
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
    MmaSums sums[Tiles] = {};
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
    for (int value = 0; value < 4 * Tiles; ++value) {
      reinterpret_cast<float*>(memory_)[value * kWarpLanes + lane_index()] = sums[value / 4].values[value % 4];
    }
  }

  KHIPU_DEVICE void add_step(int slot, int step, FourWords (&tokens)[4], bool has_next, const FourWords* next,
                             MmaSums (&sums)[Tiles]) const {
    const Step first(task_, chunk_in(slot, 0), step);
    const Step last = Tiles == 1 ? first : Step(task_, chunk_in(slot, 1), step);
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) {
      const OctetFragments weights[] = {first.octet(octet), last.octet(octet)};
#pragma unroll
      for (int index = 0; index < 2 * Tiles; ++index) {
        const int half = index / Tiles, tile = index % Tiles;
        multiply_matrices(weights[tile].halves[half], tokens[octet].words[2 * half], tokens[octet].words[2 * half + 1],
                          sums[tile]);
      }
      if (has_next) tokens[octet] = next[octet * kWarpLanes];
    }
  }

  const Task& task_;
  const Chunks chunks_;
  const int first_, end_;  // chunks
  std::byte* const memory_;
  const std::byte* tiles_[Tiles];
};

}  // namespace

void add_streamed_product_kernels(std::vector<Kernel>& kernels) {
  for_kernel_types([&](auto type) {
    kernels.push_back(make_kernel<StreamedProduct<type, 1>>(ProductTask::kernel_name(kStreamedShapes[0], type)));
    kernels.push_back(make_kernel<StreamedProduct<type, 2>>(ProductTask::kernel_name(kStreamedShapes[1], type)));
  });
}

}  // namespace khipu::cuda
