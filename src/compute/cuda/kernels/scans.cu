// Each token waits for the one before, so latency is all that counts. States stay in registers, and the tokens' inputs
// are brought to shared memory a round ahead.
#include "compute/cuda/tasks/scans.h"

#include "base/bytes.h"
#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/kernels/table.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {
namespace {

constexpr int kLanes = Folding::kLanes;

struct alignas(16) FourFloats {
  float values[4];
};

// A lane's share of a vector of `Width` entries: four in a row, of every 4 * kLanes.
template <int Width>
struct Share {
  static constexpr int kSize = Width / kLanes;

  KHIPU_DEVICE static int index_of(int own) { return (own / 4 * kLanes + lane_index() % kLanes) * 4 + own % 4; }

  KHIPU_DEVICE static Share of(const float* shared) {
    Share share;
#pragma unroll
    for (int own = 0; own < kSize; own += 4)
      share.fours[own / 4] = *reinterpret_cast<const FourFloats*>(shared + index_of(own));
    return share;
  }

  // body(own)
  template <class Body>
  KHIPU_DEVICE static void for_own(const Body& body) {
#pragma unroll
    for (int own = 0; own < kSize; ++own) body(own);
  }

  KHIPU_DEVICE float& operator[](int own) { return fours[own / 4].values[own % 4]; }
  KHIPU_DEVICE float operator[](int own) const { return fours[own / 4].values[own % 4]; }

  // Over all the channel's lanes.
  KHIPU_DEVICE float dot(const Share& other) const {
    float sums[4] = {};
    for_own([&](int own) { sums[own % 4] = fmaf((*this)[own], other[own], sums[own % 4]); });
    return over_lanes<kLanes>((sums[0] + sums[1]) + (sums[2] + sums[3]), Sum());
  }

  FourFloats fours[kSize / 4];
};

// Where a thread's channel is. Those past the group's last work on that one again, and write nothing.
struct ChannelPlace {
  KHIPU_DEVICE explicit ChannelPlace(const Folding& folding) {
    const int blocks = divide_up(folding.group_channels, Folding::kBlockChannels);
    const int wanted = block_index().x % blocks * Folding::kBlockChannels + thread_index() / kLanes;
    group = block_index().x / blocks;
    writes = wanted < folding.group_channels;
    in_group = std::min(wanted, folding.group_channels - 1);
    channel = group * folding.group_channels + in_group;
  }

  int group, in_group, channel;
  bool writes;
};

// A rule says where its state and its inputs lie, and how a token is folded in. The third vector has log decays.

template <int Width>
class ScanFold {
 public:
  using Task = ScanTask;
  static constexpr int kStride = SelectiveScan::kStripChannels;

  KHIPU_DEVICE ScanFold(const Task& task, const ChannelPlace& place)
      : task_(task), place_(place), head_(place.channel / task.head_width), skip_(task.skip[head_]) {
    const int width = task.folding.width;
    Share<Width>::for_own([&](int own) {
      const int index = Share<Width>::index_of(own);
      decays_[own] = !task.decay_by_state ? task.decay[head_] : index < width ? task.decay[head_ * width + index] : 0;
    });
  }

  KHIPU_DEVICE size_t first_entry() const {
    const size_t strip = place_.group * task_.group_strips + place_.in_group / kStride;
    return strip * task_.folding.width * kStride + place_.in_group % kStride;
  }
  KHIPU_DEVICE FloatRows vector(int index) const {
    return task_.common.inputs[2 + index].from_column(place_.group * task_.folding.width);
  }
  KHIPU_DEVICE FloatRows scalar(int index) const {
    return index == 0 ? task_.common.inputs[0].from_column(place_.channel) : task_.common.inputs[1].from_column(head_);
  }

  KHIPU_DEVICE float fold(Share<Width>& state, const float* vectors, FourFloats scalars) const {
    const float input = scalars.values[0], step = scalars.values[1], added = step * input;
    const Share writes = Share<Width>::of(vectors), reads = Share<Width>::of(vectors + Width);
    if (task_.decay_by_state) {
      state.for_own(
          [&](int own) { state[own] = fmaf(state[own], exponential(step * decays_[own]), added * writes[own]); });
    } else {
      const float kept = exponential(step * decays_[0]);
      state.for_own([&](int own) { state[own] = fmaf(state[own], kept, added * writes[own]); });
    }
    return fmaf(skip_, input, state.dot(reads));
  }

 private:
  const Task& task_;
  const ChannelPlace place_;
  int head_;
  float skip_;
  Share<Width> decays_;
};

template <int Width>
class DeltaFold {
 public:
  using Task = DeltaTask;
  static constexpr int kStride = DeltaRule::kStripWidth;

  KHIPU_DEVICE DeltaFold(const Task& task, const ChannelPlace& place) : task_(task), place_(place) {}

  KHIPU_DEVICE size_t first_entry() const {
    return place_.group * task_.op.head_floats() + place_.in_group / kStride * task_.op.key_width * kStride +
           place_.in_group % kStride;
  }
  KHIPU_DEVICE FloatRows vector(int index) const {
    const int head = index == 2 ? place_.group : task_.op.key_head_of(place_.group);
    return task_.common.inputs[index == 2 ? 3 : index].from_column(head * task_.op.key_width);
  }
  KHIPU_DEVICE FloatRows scalar(int index) const {
    return task_.common.inputs[2 + index].from_column(index == 0 ? place_.channel : place_.group);
  }

  KHIPU_DEVICE float fold(Share<Width>& state, const float* vectors, FourFloats scalars) const {
    const Share query = Share<Width>::of(vectors), key = Share<Width>::of(vectors + Width);
    if (task_.folding.vectors == 3) {
      const Share decays = Share<Width>::of(vectors + 2 * Width);
      state.for_own([&](int own) { state[own] *= decays[own]; });
    } else {
      const float decay = decay_of(scalars.values[1]);
      state.for_own([&](int own) { state[own] *= decay; });
    }
    const float correction = (scalars.values[0] - state.dot(key)) * scalars.values[2];
    state.for_own([&](int own) { state[own] = fmaf(key[own], correction, state[own]); });
    return state.dot(query);
  }

 private:
  const Task& task_;
  const ChannelPlace place_;
};

template <template <int> class RuleOf, int Width>
class Fold {
  using Rule = RuleOf<Width>;

 public:
  using Task = typename Rule::Task;
  static constexpr int kThreads = Recurrence::kThreads, kLeastBlocks = Width > 128 ? 2 : 3;

  KHIPU_DEVICE static void run(const Task& task) {
    if (block_index().y < *task.common.count) Fold(task).advance();
  }

 private:
  static constexpr int kRound = Folding::kRoundTokens;

  KHIPU_DEVICE explicit Fold(const Task& task)
      : common_(task.common),
        folding_(task.folding),
        stretch_(task.common.stretches[block_index().y]),
        place_(task.folding),
        rule_(task, place_) {}

  KHIPU_DEVICE float* vectors_of(int token) const {
    return reinterpret_cast<float*>(shared_memory() + token % (2 * kRound) * folding_.token_bytes());
  }
  KHIPU_DEVICE FourFloats& scalars_of(int token) const {
    return reinterpret_cast<FourFloats*>(vectors_of(token) + folding_.vectors * Width)[thread_index() / kLanes];
  }

  // body(token, index), for the entries of a round's vectors that this thread brings.
  template <class Body>
  KHIPU_DEVICE void for_brought(int first, const Body& body) const {
#pragma unroll
    for (int own = 0; own < kRound * Width / kThreads; ++own) {
      const unsigned number = own * kThreads + thread_index();
      if (first + static_cast<int>(number / Width) < stretch_.tokens) body(first + number / Width, number % Width);
    }
  }

  KHIPU_DEVICE void fetch(int first) const {
#pragma unroll 1
    for (int vector = 0; vector < folding_.vectors; ++vector) {
      const FloatRows rows = rule_.vector(vector);
      for_brought(first, [&](int token, int index) {
        float* to = vectors_of(token) + vector * Width + index;
        index < folding_.width ? start_copy_of_float(to, rows[stretch_.first + token] + index) : void(*to = 0);
      });
    }
    static_assert(kRound == kLanes);
    if (const int token = first + lane_index() % kLanes; token < stretch_.tokens) {
#pragma unroll
      for (int scalar = 0; scalar < 3; ++scalar)
        start_copy_of_float(scalars_of(token).values + scalar, rule_.scalar(scalar)[stretch_.first + token]);
    }
    end_group_of_copies();
  }

  KHIPU_DEVICE void advance() const {
    float* entries = in_global(common_.state_in(stretch_) + rule_.first_entry());
    const auto exists = [&](int own) { return place_.writes && Share<Width>::index_of(own) < folding_.width; };
    Share<Width> state;
    state.for_own([&](int own) { state[own] = exists(own) ? entries[state.index_of(own) * Rule::kStride] : 0; });
    // The first round only fetches.
#pragma unroll 1
    for (int first = -kRound; first < stretch_.tokens; first += kRound) {
      wait_for_copies(0);
      if (folding_.vectors == 3 && first >= 0) {
        for_brought(first, [&](int token, int index) {
          float& decay = vectors_of(token)[2 * Width + index];
          decay = decay_of(decay);
        });
      }
      sync_block();
      if (first + kRound < stretch_.tokens) fetch(first + kRound);
#pragma unroll 1
      for (int token = std::max(first, 0); token < std::min(first + kRound, stretch_.tokens); ++token) {
        const float result = rule_.fold(state, vectors_of(token), scalars_of(token));
        if (place_.writes && lane_index() % kLanes == 0)
          common_.result[stretch_.first + token][place_.channel] = result;
        if (token + 1 != stretch_.kept) continue;
        state.for_own([&](int own) {
          if (exists(own)) entries[state.index_of(own) * Rule::kStride] = state[own];
        });
      }
    }
  }

  const Recurrence& common_;
  const Folding& folding_;
  const Stretch stretch_;
  const ChannelPlace place_;
  const Rule rule_;
};

template <int Width>
void add_width(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<Fold<ScanFold, Width>>(Folding{.width = Width}.kernel_name(ScanTask::kName)));
  kernels.push_back(make_kernel<Fold<DeltaFold, Width>>(Folding{.width = Width}.kernel_name(DeltaTask::kName)));
}

}  // namespace

void add_scan_kernels(std::vector<Kernel>& kernels) {
  add_width<32>(kernels);
  add_width<128>(kernels);
  add_width<Folding::kMaxWidth>(kernels);
}

}  // namespace khipu::cuda
