// Ops that fold tokens into a state. A thread keeps its share of the state in registers, and writes it back where the
// drafts start, so drafts need no copy of it.
#pragma once

#include "compute/float_rows.h"
#include "compute/ops/delta_rule.h"
#include "compute/ops/scans.h"

namespace khipu::cuda {

// Consecutive rows of one sequence.
struct Stretch {
  std::byte* state = nullptr;  // this GPU's part of it
  int first = 0;
  int tokens = 0;
  int kept = 0;  // the first so many enter the state
};

// What the three have in common. The grid is (channels, sequence).
struct Recurrence {
  static constexpr int kThreads = 128;
  // So many lanes share the state of one channel, of up to kMaxWidth floats.
  static constexpr int kLanes = 8, kMaxWidth = 256;

  const int* count = nullptr;  // of the stretches
  const Stretch* stretches = nullptr;
  size_t state = 0;  // in bytes
  FloatRows inputs[5];
  FloatRows result;
  int channels = 0;
};

struct ConvolveTask {
  static constexpr const char* kName = "convolution";
  static constexpr int kBlockChannels = Recurrence::kThreads;

  Recurrence common;
  int taps = 0;
  const float* weights = nullptr;
  const float* bias = nullptr;
  bool activates = false;
  Activation activation = Activation::kSilu;
};

struct ScanTask {
  static constexpr const char* kName = "selective scan";
  static constexpr int kBlockChannels = Recurrence::kThreads / Recurrence::kLanes;

  Recurrence common;
  int head_width = 0, group_channels = 0, group_strips = 0, state_width = 0;
  const float* decay = nullptr;
  bool decay_by_state = false;
  const float* skip = nullptr;
};

struct DeltaTask {
  static constexpr const char* kName = "delta rule";
  static constexpr int kBlockChannels = Recurrence::kThreads / Recurrence::kLanes;

  Recurrence common;
  DeltaRule op;
  bool decay_per_channel = false;
};

}  // namespace khipu::cuda
