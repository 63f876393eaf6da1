#include "compute/cuda/tasks/scans.h"

#include "compute/cuda/kernels/reductions.h"
#include "compute/cuda/kernels/table.h"
#include "compute/scalar_math.h"

namespace khipu::cuda {
namespace {

constexpr int kLanes = Recurrence::kLanes;

KHIPU_DEVICE float* state_of(const Recurrence& common, const Stretch& stretch) {
  return reinterpret_cast<float*>(stretch.state + common.state);
}

struct Convolution {
  using Task = ConvolveTask;
  static constexpr int kThreads = Recurrence::kThreads;

  KHIPU_DEVICE static void run(const Task& task) {
    const Recurrence& common = task.common;
    const int channel = block_index().x * kThreads + thread_index();
    if (block_index().y >= *common.count || channel >= common.channels) return;
    const Stretch stretch = common.stretches[block_index().y];
    const FloatRows history{state_of(common, stretch), static_cast<size_t>(common.channels)};
    const int earlier = task.taps - 1;
    // The history, and then the input.
    const auto seen = [&](int row) {
      return (row < earlier ? history[row] : common.inputs[0][stretch.first + row - earlier])[channel];
    };
    for (int token = 0; token < stretch.tokens; ++token) {
      float sum = task.bias == nullptr ? 0 : task.bias[channel];
      for (int tap = 0; tap < task.taps; ++tap)
        sum = fmaf(task.weights[tap * common.channels + channel], seen(token + tap), sum);
      common.result[stretch.first + token][channel] = task.activates ? activated(task.activation, sum) : sum;
    }
    for (int row = 0; row < earlier; ++row) history[row][channel] = seen(stretch.kept + row);
  }
};

// One lane's share of a channel's state: entries lane, lane + kLanes and so on of `width`, which lie `stride` apart.
class StateShare {
 public:
  // The lanes past the last channel take part in the sums, so they work on that channel again, and write nothing.
  KHIPU_DEVICE static int wanted_channel() {
    return (block_index().x * Recurrence::kThreads + thread_index()) / kLanes;
  }
  KHIPU_DEVICE static int channel(const Recurrence& common) { return std::min(wanted_channel(), common.channels - 1); }

  KHIPU_DEVICE explicit StateShare(int width) : width_(width) {}

  // body(value, index of the entry)
  template <class Body>
  KHIPU_DEVICE void for_entries(const Body& body) {
#pragma unroll
    for (int own = 0; own < Recurrence::kMaxWidth / kLanes; ++own) {
      const int index = own * kLanes + thread_index() % kLanes;
      if (index < width_) body(values_[own], index);
    }
  }

  // step(row) folds a token in, and gives the channel's result.
  template <class Step>
  KHIPU_DEVICE void advance(const Recurrence& common, const Stretch& stretch, float* entries, int stride,
                            const Step& step) {
    const bool writes = wanted_channel() < common.channels;
    for_entries([&](float& value, int index) { value = writes ? entries[index * stride] : 0; });
    for (int token = 0; token < stretch.tokens; ++token) {
      const float result = step(stretch.first + token);
      if (writes && thread_index() % kLanes == 0) common.result[stretch.first + token][wanted_channel()] = result;
      if (writes && token + 1 == stretch.kept)
        for_entries([&](float& value, int index) { entries[index * stride] = value; });
    }
  }

 private:
  int width_;
  float values_[Recurrence::kMaxWidth / kLanes];
};

struct Scan {
  using Task = ScanTask;
  static constexpr int kThreads = Recurrence::kThreads;
  static constexpr int kStrip = SelectiveScan::kStripChannels;

  KHIPU_DEVICE static void run(const Task& task) {
    const Recurrence& common = task.common;
    if (block_index().y >= *common.count) return;
    const Stretch stretch = common.stretches[block_index().y];
    const int channel = StateShare::channel(common), head = channel / task.head_width, width = task.state_width;
    const int group = channel / task.group_channels, in_group = channel % task.group_channels;
    const size_t strip = group * task.group_strips + in_group / kStrip;
    StateShare state(width);
    state.advance(common, stretch, state_of(common, stretch) + strip * width * kStrip + in_group % kStrip, kStrip,
                  [&](int row) {
                    const float input = common.inputs[0][row][channel], step = common.inputs[1][row][head];
                    const float* writes = common.inputs[2][row] + group * width;
                    const float* reads = common.inputs[3][row] + group * width;
                    const float kept_by_head = task.decay_by_state ? 0 : exponential(step * task.decay[head]);
                    float sum = 0;
                    state.for_entries([&](float& value, int index) {
                      const float kept =
                          task.decay_by_state ? exponential(step * task.decay[head * width + index]) : kept_by_head;
                      value = fmaf(value, kept, step * input * writes[index]);
                      sum = fmaf(value, reads[index], sum);
                    });
                    return fmaf(task.skip[head], input, over_lanes<kLanes>(sum, Sum()));
                  });
  }
};

struct Delta {
  using Task = DeltaTask;
  static constexpr int kThreads = Recurrence::kThreads;
  static constexpr int kStrip = DeltaRule::kStripWidth;

  KHIPU_DEVICE static void run(const Task& task) {
    const Recurrence& common = task.common;
    if (block_index().y >= *common.count) return;
    const Stretch stretch = common.stretches[block_index().y];
    const DeltaRule& op = task.op;
    const int channel = StateShare::channel(common), head = channel / op.value_width, column = channel % op.value_width;
    const int key_channel = op.key_head_of(head) * op.key_width;
    float* entries =
        state_of(common, stretch) + head * op.head_floats() + column / kStrip * op.key_width * kStrip + column % kStrip;
    StateShare state(op.key_width);
    state.advance(common, stretch, entries, kStrip, [&](int row) {
      const float* query = common.inputs[0][row] + key_channel;
      const float* key = common.inputs[1][row] + key_channel;
      const float* log_decays = common.inputs[3][row] + head * (task.decay_per_channel ? op.key_width : 1);
      const float first_decay = decay_of(log_decays[0]);
      float recalled = 0, answer = 0;
      state.for_entries([&](float& value, int index) {
        value *= task.decay_per_channel ? decay_of(log_decays[index]) : first_decay;
        recalled = fmaf(key[index], value, recalled);
      });
      const float correction =
          (common.inputs[2][row][channel] - over_lanes<kLanes>(recalled, Sum())) * common.inputs[4][row][head];
      state.for_entries([&](float& value, int index) {
        value = fmaf(key[index], correction, value);
        answer = fmaf(query[index], value, answer);
      });
      return over_lanes<kLanes>(answer, Sum());
    });
  }
};

}  // namespace

void add_scan_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<Convolution>(ConvolveTask::kName));
  kernels.push_back(make_kernel<Scan>(ScanTask::kName));
  kernels.push_back(make_kernel<Delta>(DeltaTask::kName));
}

}  // namespace khipu::cuda
