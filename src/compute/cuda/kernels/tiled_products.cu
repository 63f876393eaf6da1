// Products of many tokens. Each warp has a tile of rows, and all share steps of tokens in shared memory. It makes the
// same MMAs for a token as the streaming kernel, and adds the same segments in the same order, so the bits are the
// same.
#include "compute/cuda/kernels/batches.h"
#include "compute/cuda/kernels/gates.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/kernels/tile_step.h"

namespace khipu::cuda {
namespace {

struct RingPlace {
  int slot = 0, round = 0;

  KHIPU_DEVICE void advance(int slots) {
    if (++slot == slots) slot = 0, ++round;
  }
};

// Gates keep the warps within a ring's length of each other, and no closer, so that one decodes while another
// multiplies.
template <TensorType Type, BlockShape Shape>
class TiledProduct {
 public:
  using Task = ProductTask;
  static constexpr int kWarps = Shape.tiles, kThreads = kWarps * kWarpLanes;
  static constexpr int kLeastBlocks = kWarps == 4 && Type != kAnyType ? 4 : 1;
  static constexpr bool kWaitsItself = true;

  KHIPU_DEVICE static void run(const Task& task) {
    const ProductEnds ends = task.ends[block_index().z];
    const BlockShare share = find_share(task, Shape.tokens, kWarps * task.tile_results());
    if (share.batch.count == 0) return;
    MmaSums totals[kTokenTiles] = {};
    TiledProduct(task, share, ends.rounded).sum(totals);

    const LaneResults results(task, share, ends, warp_index());
    const float* factors = in_global(ends.rounded.factors + share.batch.first);
    task.gating.applies ? write<true>(results, factors, share.batch.count, totals)
                        : write<false>(results, factors, share.batch.count, totals);
  }

 private:
  using Step = TileStep<Type>;
  static constexpr int kTokenTiles = Shape.tokens / kTileTokens, kSlotBytes = kTokenTiles * kStepTokenBytes;

  template <bool Gated>
  KHIPU_DEVICE static void write(const LaneResults& results, const float* all_factors, int count,
                                 const MmaSums (&totals)[kTokenTiles]) {
    const auto token_of = [](int index) { return index / 2 * kTileTokens + lane_index() % 4 * 2 + index % 2; };
    // All the loads go first, since none could pass a store.
    float factors[2 * kTokenTiles];
#pragma unroll
    for (int index = 0; index < 2 * kTokenTiles; ++index)
      factors[index] = token_of(index) < count ? all_factors[token_of(index)] : 0;
#pragma unroll
    for (int index = 0; index < 2 * kTokenTiles; ++index) {
      const float* values = totals[index / 2].values + index % 2;
      results.write<Gated>(token_of(index), token_of(index) < count, factors[index], values[0], values[2]);
    }
  }

  KHIPU_DEVICE TiledProduct(const Task& task, const BlockShare& share, const RoundedRows& rounded)
      : task_(task),
        chunks_(Step::chunks(task)),
        warp_(uniform_warp_index()),
        live_tiles_(divide_up(share.batch.count, kTileTokens)),
        chunk_slots_(divide_up(task.lookahead, chunks_.steps) + 1),
        rounded_(rounded.from_row(share.batch.first)),
        tile_(tile_of(task, chunks_, share, kWarps, warp_)),
        chunk_memory_(shared_memory() + task.slots * kSlotBytes + warp_ * chunk_slots_ * chunks_.tile_bytes()),
        filled_(reinterpret_cast<Gate*>(shared_memory() + task.slots * kSlotBytes +
                                        kWarps * chunk_slots_ * chunks_.tile_bytes())),
        emptied_(filled_ + Task::kMaxSlots) {}

  // A tile that does not exist is not fetched. Whatever lies in its place reaches only sums that are not written.
  KHIPU_DEVICE void fetch_weights(int step, int slot) {
    if (tile_ == nullptr || step % chunks_.steps != 0) return;
    start_copy(chunk_memory_ + fetched_chunk_.slot * chunks_.tile_bytes(),
               tile_ + step / chunks_.steps * chunks_.tile_bytes(), chunks_.tile_bytes(), filled_ + slot);
    fetched_chunk_.advance(chunk_slots_);
  }

  // The warps take turns.
  KHIPU_DEVICE void fetch_tokens(int step) {
    if (step % kWarps == warp_) {
      if (fetched_.round > 0) wait_at(emptied_ + fetched_.slot, fetched_.round - 1);
      start_copy(shared_memory() + fetched_.slot * kSlotBytes, rounded_.tile_at(step, 0), live_tiles_ * kStepTokenBytes,
                 filled_ + fetched_.slot);
    }
    arrive_at(filled_ + fetched_.slot);
    fetched_.advance(task_.slots);
  }

  KHIPU_DEVICE void start() {
#pragma unroll 1
    for (int gate = warp_; gate < 2 * Task::kMaxSlots; gate += kWarps) set_up(filled_ + gate, kWarps);
    sync_block();
    const int first_steps = std::min(task_.lookahead, task_.steps());
#pragma unroll 1
    for (int step = 0; step < first_steps; ++step) fetch_weights(step, step);
    wait_for_earlier_launches();
#pragma unroll 1
    for (int step = 0; step < first_steps; ++step) fetch_tokens(step);
  }

  KHIPU_DEVICE void sum(MmaSums (&totals)[kTokenTiles]) {
    start();
    RingPlace chunk;
    for (int first = 0; first < task_.steps(); first += task_.segment_steps()) {
      const int end = std::min(first + task_.segment_steps(), task_.steps());
      MmaSums sums[kTokenTiles] = {};
#pragma unroll 1
      for (int step = first; step < end; step += chunks_.steps, chunk.advance(chunk_slots_)) {
#pragma unroll Step::kKnownSteps
        for (int own = 0; own < chunks_.steps; ++own)
          add_step(step + own, chunk_memory_ + chunk.slot * chunks_.tile_bytes(), own, sums);
      }
      wait_for_products<0>(sums);
#pragma unroll
      for (int value = 0; value < 4 * kTokenTiles; ++value)
        totals[value / 4].values[value % 4] += sums[value / 4].values[value % 4];
    }
  }

  KHIPU_DEVICE void add_step(int step, const std::byte* chunk, int step_in_chunk, MmaSums (&sums)[kTokenTiles]) {
    wait_at(filled_ + used_.slot, used_.round);
    const Step weights(task_, chunk, step_in_chunk);
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) {
      start_products(weights.octet(octet), shared_memory() + used_.slot * kSlotBytes, octet, live_tiles_, sums);
      // With more in flight across the branches below, ptxas would run them all one by one.
      wait_for_products<1>(sums);
      if (octet == 0 && step > 0) arrive_at(emptied_ + (used_.slot == 0 ? task_.slots : used_.slot) - 1);
      if (octet == 1 && step + task_.lookahead < task_.steps()) {
        fetch_weights(step + task_.lookahead, fetched_.slot);
        fetch_tokens(step + task_.lookahead);
      }
    }
    used_.advance(task_.slots);
  }

  const Task& task_;
  const Chunks chunks_;
  const int warp_, live_tiles_, chunk_slots_;
  const RoundedRows rounded_;
  const std::byte* const tile_;
  std::byte* const chunk_memory_;
  Gate *const filled_, *const emptied_;  // for each slot
  RingPlace used_, fetched_, fetched_chunk_;
};

template <TensorType Type, BlockShape Shape>
void add_shape(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<TiledProduct<Type, Shape>>(ProductTask::kernel_name(Shape, Type)));
}

}  // namespace

void add_tiled_product_kernels(std::vector<Kernel>& kernels, const GpuProperties& gpu) {
  for_kernel_types([&](auto type) {
    add_shape<type, kTiledShapes[0]>(kernels);
    add_shape<type, kTiledShapes[1]>(kernels);
    if (gpu.shared_bytes >= kSharedBytesForWidest) add_shape<type, kTiledShapes[2]>(kernels);
  });
}

}  // namespace khipu::cuda
