#include "compute/cuda/kernels/channel_work.h"
#include "compute/cuda/kernels/stored_work.h"
#include "compute/cuda/kernels/table.h"
#include "compute/cuda/tasks/fused_rows.h"

namespace khipu::cuda {
namespace {

struct Heads {
  using Task = HeadsTask;
  using Stored = Task::Strand::Stored;
  static constexpr int kThreads = Task::kMaxStrands * Task::kBlockHeads * kWarpLanes, kLeastBlocks = 2;
  static constexpr bool kWaitsItself = true;
  static constexpr int kOwn = Task::kMaxWidth / kWarpLanes;

  // body(index of a register, channel)
  template <class Body>
  KHIPU_DEVICE static void for_channels(int width, const Body& body) {
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      if (own * kWarpLanes >= width) break;
      if (own * kWarpLanes + lane_index() < width) body(own, own * kWarpLanes + lane_index());
    }
  }

  KHIPU_DEVICE static void run(const Task& task) {
    const int row = block_index().x;
    if (row >= *task.tokens) return;
    const Task::Strand& strand = task.strands[warp_index() / Task::kBlockHeads];
    const int head = block_index().y * Task::kBlockHeads + warp_index() % Task::kBlockHeads;
    const int width = head < strand.heads ? task.width : 0;
    const NormWork& norm = strand.norm;
    float values[kOwn] = {}, weights[kOwn] = {}, cosines[kOwn] = {}, sines[kOwn] = {};
    if (norm.weight != nullptr)
      for_channels(width, [&](int own, int at) { weights[own] = norm.weight[head * norm.weight_period + at]; });
    std::byte* stored = width > 0 ? place_of(task.store, strand.stored, row, head) : nullptr;
    wait_for_earlier_launches();

    for_channels(width, [&](int own, int at) {
      values[own] = strand.input[row][head * width + at];
      if (const Turn turn(strand.rope, at); turn.pair >= 0) {
        cosines[own] = strand.rope.angles[row][turn.pair];
        sines[own] = strand.rope.angles[row][strand.rope.pairs + turn.pair];
      }
    });
    if (norm.weight != nullptr && width > 0) {
      float squares = 0;
      for_channels(width, [&](int own, int /*at*/) { squares = fmaf(values[own], values[own], squares); });
      const float factor = norm_factor(norm, over_lanes(squares, Sum()) / static_cast<float>(width));
      for_channels(width, [&](int own, int /*at*/) { values[own] = values[own] * factor * weights[own]; });
    }
    float* shared = reinterpret_cast<float*>(shared_memory()) + warp_index() * Task::kMaxWidth;
    for_channels(width, [&](int own, int at) { shared[at] = values[own]; });
    // Also since one strand's result may lie where another's input did.
    sync_block();
    for_channels(width, [&](int own, int at) {
      if (const Turn turn(strand.rope, at); turn.pair >= 0)
        values[own] = turn(values[own], shared[at + turn.to_other], cosines[own], sines[own]);
      if (strand.result.data != nullptr) strand.result[row][head * width + at] = values[own];
    });
    if (stored == nullptr) return;
    const TensorType type = strand.stored == Stored::kAsKeys ? task.store.track.key_type : task.store.track.value_type;
    if (is_float(type))
      return for_channels(width, [&](int own, int at) { write_float(type, stored, at, values[own]); });
    sync_warp();
    for_channels(width, [&](int own, int at) { shared[at] = values[own]; });
    sync_warp();
    if (lane_index() >= width / kRunValues) return;
    const CacheBlock block(type, shared + lane_index() * kRunValues);
    block.write(stored + lane_index() * block.bytes());
  }

  KHIPU_DEVICE static std::byte* place_of(const StoreWork& store, Stored as, int row, int head) {
    if (as == Stored::kNot) return nullptr;
    const TokenPlace place = store.places[row];
    if ((place.row + 1) % store.track.stride != 0) return nullptr;
    const TrackView::Row stored = store.track.stored_by(place.pages, head, place.row);
    return as == Stored::kAsKeys ? stored.key : stored.value;
  }
};

}  // namespace

void add_head_kernels(std::vector<Kernel>& kernels) { kernels.push_back(make_kernel<Heads>(HeadsTask::kName)); }

}  // namespace khipu::cuda
